# The fewest bytes for each embedding that keep 95% of its ten nearest neighbours. It needs no labels.
source: ../embeddings.npy
out: ../out/recall
methods: [truncate, pca]
dims: [32, 64, 128, 256]
precision: [float16, int8, binary]
metric: cosine
target_recall: 95%
queries: 20000
