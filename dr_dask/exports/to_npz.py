"""The transform's arrays, which NumPy alone applies."""

from typing import IO, Any

import numpy as np

from dr_dask.exports.steps import MARK, Steps
from dr_dask.pipeline.saved import SavedModel


def write(steps: Steps, saved: SavedModel, file: IO[bytes]) -> None:
    if steps.components is None and steps.dims < steps.features:
        steps = steps._replace(mean=np.zeros(steps.features), components=np.eye(steps.dims, steps.features))
    arrays: dict[str, Any] = {name: value for name, value in steps._asdict().items() if value is not None}
    arrays |= {"method": saved.method, "dims": steps.dims, MARK: 1}
    np.savez(file, allow_pickle=False, **arrays)
