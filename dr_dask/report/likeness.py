"""Whether two images are copies of one picture. Arrays in, arrays out.

Saving an image again changes its fine detail, while another pose of an object also changes its broad shape.
So copies are judged on a coarse grid, and against how much the image's own class varies: all the poses of a
round cup are close to each other, and are no more copies than those of a toy car.
"""

import numpy as np

GRID = 8
CLASSMATES = 3
OF_CLASS = 0.045
"""A near-copy is within this share of the distance to the image's classmates..."""
OF_COLLECTION = 0.005
"""...or within this share of the typical distance between two images, however little its class varies..."""
OF_PIXELS = 0.8
"""...or within this share of their distance in pixels. A cell's sum leaves white noise as large as it was,
adds up a change of shape, and cancels the ripples of compression."""
TYPICAL_PAIRS = 256


def coarse(pictures: np.ndarray) -> np.ndarray:
    """pictures (n, y, x, channel) -> (n, cells): sums over a grid of at most GRID by GRID."""
    total = np.uint32 if pictures.dtype == np.uint8 else np.float64
    for axis in (1, 2):
        parts = np.array_split(pictures, min(GRID, pictures.shape[axis]), axis)
        pictures = np.stack([part.sum(axis, dtype=total) for part in parts], axis)
    return pictures.reshape(len(pictures), -1)


def typical_distance(sample: np.ndarray) -> float:
    """The median distance between differing rows of a shuffled sample (row, feature); 0 if none differ."""
    some = sample[: TYPICAL_PAIRS + 1].astype(np.float64)
    distance = np.linalg.norm(some[1:] - some[:-1], axis=1)
    return float(np.median(distance[distance > 0])) if distance.any() else 0.0


class Classmates:
    """For any row, CLASSMATES others that are evenly spaced round its class."""

    def __init__(self, label: np.ndarray) -> None:
        self.label, self.sizes = label, np.bincount(label)
        self.order = np.argsort(label, kind="stable")
        self.place = np.empty(len(label), np.min_scalar_type(-len(label)))
        self.place[self.order] = np.arange(len(label), dtype=self.place.dtype)

    def of(self, rows: np.ndarray) -> np.ndarray:
        label = self.label[rows, None]
        start, size = (np.cumsum(self.sizes) - self.sizes)[label], self.sizes[label]
        steps = size * np.arange(1, CLASSMATES + 1) // (CLASSMATES + 1)
        return self.order[start + (self.place[rows, None] - start + steps) % size]


def is_near_copy(
    found: np.ndarray, class_size: np.ndarray, typical: float, in_pixels: np.ndarray | float
) -> np.ndarray:
    """found (n, 1 + CLASSMATES): coarse distances to the neighbour, then to the classmates.

    A tiny class may be all copies, and is no yardstick.
    """
    variety = np.where(class_size > CLASSMATES, np.median(found[:, 1:], axis=1), typical)
    reach = np.maximum(OF_CLASS * variety, OF_PIXELS * in_pixels)
    return found[:, 0] <= np.maximum(reach, OF_COLLECTION * typical)
