"""Labels are stored as text. Python callers get them back in the type that they gave."""

from collections.abc import Sequence

import numpy as np


def in_own_type(names: Sequence[str], dtype: str) -> np.ndarray:
    if dtype == "str":
        return np.array(names, str)
    if dtype == "bool":
        return np.array([name.lower() in ("true", "1") for name in names])
    return np.array(names, str).astype(dtype)
