# Vijayarani and Maria Sylviaa (2016) on oesophageal cancer: 978 people and 12 measurements, in 2 classes.
# The data is Tuyns's case-control study, as Breslow and Day published it: no header, the label first.
# It is probably the paper's set, which the paper counts as 979 rows.
source: ../../shared/data/oesophageal/tuynsc.txt
label_column: 1
out: ../out/oesophageal

# The paper gives no rule for its numbers of features, so this job tries two: see docs/papers.md.
methods: [none, pca, lda, fa]
dims: [kaiser, 95%]
