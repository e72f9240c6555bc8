# Deegalla and Boström (2006) on Leukemia: 38 patients and 7,129 genes, in 2 classes.
# The data is the training set of Golub et al. (1999): a gene in each row, a column of calls
# after each patient's, and the diagnoses of all 72 patients in a file of their own.
source: ../../shared/data/leukemia/data_set_ALL_AML_train.csv
transpose: true
ignore_columns: [call]
labels: ../../shared/data/leukemia/actual.csv
out: ../out/leukemia

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
