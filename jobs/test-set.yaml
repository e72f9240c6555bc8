# Fashion-MNIST on its own test set. The paths are those of Debian's dataset-fashion-mnist.
source: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
test: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
test_labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
out: ../out/test-set
methods: [none, pca]
