# Deegalla and Boström (2006) on IRMA: 9,000 radiographs in 57 classes.
# The data is the training part of "10000 IRMA images of 57 categories", from the Department of
# Medical Informatics at RWTH Aachen (Lehmann et al., 2000). It is not shipped, and this job has
# been tried only on made-up files. It expects a folder of images and a separate list with an
# image's name, or its number, and its class on each line. Give them with --source and --labels.
source: ../../shared/data/irma/images
labels: ../../shared/data/irma/classes.txt
out: ../out/irma

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
