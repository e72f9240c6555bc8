# Vijayarani and Maria Sylviaa (2016) on Thyroid: 7,200 patients and 21 measurements, in 3 classes.
# The data is from the Garavan Institute, as the KEEL repository's thyroid.dat.
source: ../../shared/data/thyroid/thyroid.dat
out: ../out/thyroid

# The paper gives no rule for its numbers of features, so this job tries two: see docs/papers.md.
methods: [none, pca, lda, fa]
dims: [kaiser, 95%]
