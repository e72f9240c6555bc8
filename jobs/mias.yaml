# Deegalla and Boström (2006) on MIAS: 322 mammograms in 7 classes.
# The data is the mini-MIAS database of Suckling et al. (1994), for research only.
# The .npz below is not shipped; it holds the pictures at 32x32, with their names. For the original
# folder of mdb001.pgm and so on, give --source all-mias/ --labels all-mias/Info.txt.
source: ../../shared/data/mias/mias_32x32.npz
labels: ../../shared/data/mias/Info.txt
label_column: 3
out: ../out/mias

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
