# Deegalla and Boström (2006) on Outex: 680 pictures of 68 textures.
# The data is the suite Outex_TC_00013, from the University of Oulu (Ojala et al., 2002). It is not
# shipped, and this job has been tried only on made-up files. It expects images/000000.bmp and so
# on, beside 000/train.txt: a count, then a name and a class on each line. Give them with --source
# and --labels. The paper does not say which 680 pictures it used; this job takes the training list.
source: ../../shared/data/Outex_TC_00013/images
labels: ../../shared/data/Outex_TC_00013/000/train.txt
unlabeled: skip
out: ../out/outex

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
