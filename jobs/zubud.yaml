# Deegalla and Boström (2006) on ZuBuD: 5 views of each of 201 buildings.
# The data is the Zurich Building Image Database, from the Computer Vision Lab of ETH Zurich
# (Shao, Svoboda and Van Gool, 2003). It is not shipped, and this job has been tried only on
# made-up files. It expects a folder of object0001.view01.png and so on. Give it with --source.
source: ../../shared/data/zubud
label_pattern: 'object(\d+)\.view'
out: ../out/zubud

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
