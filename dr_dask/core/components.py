"""Connected components, for whatever must be held out together."""

import numpy as np


def components(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The lowest member of each member's component, where one[i] is joined to other[i]."""
    root: np.ndarray = np.arange(count, dtype=one.dtype)
    while (apart := one != other).any():
        one, other = one[apart], other[apart]
        np.minimum.at(root, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(above := root[root], root):
            root = above
        one, other = root[one], root[other]
    return root
