"""Float64 brute force, which every search must equal, and small inputs to try it on."""

import numpy as np
from PIL import Image


def squared_distances(queries, references):
    references = references.astype(np.float64)
    return np.array([np.square(references - query).sum(axis=1) for query in queries.astype(np.float64)])


def nearest(queries, references, barred=None, neighbors=1):
    """Row numbers (queries, neighbors), ties to the lowest; -1 where too few are left."""
    squared = squared_distances(queries, references).reshape(len(queries), len(references))
    if barred is not None:
        squared[barred] = np.inf
    squared = np.pad(squared, ((0, 0), (0, neighbors)), constant_values=np.inf)
    rows = np.argsort(squared, axis=1, kind="stable")[:, :neighbors]
    return np.where(np.isinf(np.take_along_axis(squared, rows, 1)), -1, rows)


def blobs(rows, features, classes=4, seed=0):
    """Overlapping classes, with variance that falls from the first direction to the last."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    points = random.normal(size=(classes, features))[labels] + random.normal(size=(rows, features))
    turn = np.linalg.qr(random.normal(size=(features, features)))[0]
    return (points / np.arange(1, features + 1) ** 0.5) @ turn, labels


def saved(folder, features, labels, name="data.npz"):
    np.savez(folder / name, features=features, labels=labels)
    return folder / name


def photos(folder, count, classes=("cat", "dog", "fox"), seed=0):
    """Noisy 32x32 pictures of one pattern for each class, in class folders."""
    patterns = np.random.default_rng(0).integers(60, 200, (len(classes), 4, 4)).repeat(8, 1).repeat(8, 2)
    random = np.random.default_rng([1, seed])
    for number in range(count):
        (folder / classes[number % len(classes)]).mkdir(parents=True, exist_ok=True)
        pixels = patterns[number % len(classes)] + random.integers(-50, 50, (32, 32))
        Image.fromarray(pixels.astype(np.uint8)).save(
            folder / classes[number % len(classes)] / f"{seed}-{number}.png"
        )
    return folder
