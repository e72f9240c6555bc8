"""Which class of the stored rows each class of other rows is."""

import re

import numpy as np

from dr_dask.store.schema import Dataset

_WHOLE = re.compile(r"(-?\d+)\.0")


def relabelling(queries: Dataset, references: Dataset) -> np.ndarray:
    """For each class of the queries and then for no label, the references' number for it, or -1.

    1.0 is 1, since pandas writes a column of whole numbers either way.
    """
    stored = list(enumerate(references.column("classes").tolist()))
    numbers = {_plain(name): at for at, name in stored} | {name: at for at, name in stored}
    found = (numbers.get(name, numbers.get(_plain(name), -1)) for name in queries.column("classes").tolist())
    return np.array([*found, -1], np.int32)


def _plain(name: str) -> str:
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name
