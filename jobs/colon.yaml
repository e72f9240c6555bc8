# Deegalla and Boström (2006) on Colon Tumor: 62 tissue samples of 2,000 genes, in 2 classes.
# The data is from Alon et al. (1999): one sample to a line, no header, the label last.
source: ../../shared/data/colon/colonTumor.data
out: ../out/colon

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
