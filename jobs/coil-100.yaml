# Deegalla and Boström (2006) on COIL-100: 7,200 pictures of 100 objects.
# The data is the Columbia Object Image Library of Nene, Nayar and Murase (1996), for research only.
# The .npz below is not shipped; it holds the pictures in grey at 32x32, with their names. For the
# original folder of obj1__0.png, obj1__5.png and so on, give --source coil-100/.
source: ../../shared/data/coil-100/coil-100_32x32.npz
label_pattern: 'obj(\d+)__'
out: ../out/coil-100

# The paper's settings. The defaults are sounder: see docs/papers.md.
methods: [none, pca, rp]
repeats: 30
scaling: minmax
fit: all-rows
group_duplicates: false
