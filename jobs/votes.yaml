# Voting neighbours on a pretrained model's features, as self-supervised models are compared.
source: ../photos
out: ../out/votes
features: facebook/dinov2-small
methods: [none, pca]
vote: [1, 5, 20]
weights: softmax
