"""The transform and the reduced rows as a flat FAISS index, which takes unreduced queries."""

from collections.abc import Iterator
from typing import IO, Any

import faiss
import numpy as np

from dr_dask.exports.steps import MARK, Steps
from dr_dask.pipeline.saved import SavedModel
from dr_dask.store import arrays


def write(steps: Steps, saved: SavedModel, file: IO[bytes]) -> None:
    """FAISS holds the reduced rows in memory."""
    flat = _flat_index(steps)
    for _, stored in arrays.stream(saved.results / "embedding", 0, saved.dataset.rows):
        flat.add(_decoded(steps, stored).astype(np.float32))
    index, transforms = faiss.IndexPreTransform(flat), list(_transforms(steps))
    for transform in reversed(transforms):
        transform.is_trained = True
        index.prepend_transform(transform)
    file.write(faiss.serialize_index(index).data)
    file.write(MARK.encode())


def _flat_index(steps: Steps) -> Any:
    if steps.precision == "float32":
        return faiss.IndexFlatL2(steps.dims)
    if steps.precision == "binary":
        return faiss.IndexLSH(steps.dims, steps.dims, False, False)
    if steps.precision == "float16":
        return faiss.IndexScalarQuantizer(steps.dims, faiss.ScalarQuantizer.QT_fp16)
    assert steps.step
    index = faiss.IndexScalarQuantizer(steps.dims, faiss.ScalarQuantizer.QT_8bit_uniform)
    # FAISS reads code c as low + (c + 0.5) / 255 * span, and these make that (c - 128) steps.
    _fill(index.sq.trained, np.array([-128.5, 255]) * steps.step)
    index.is_trained = True
    return index


def _decoded(steps: Steps, stored: np.ndarray) -> np.ndarray:
    """As the transforms leave a query: less the quantizer's centre."""
    if steps.precision == "binary":
        return np.unpackbits(stored, axis=1, count=steps.dims) - 0.5
    return stored * (steps.step or 1)


def _transforms(steps: Steps) -> Iterator[Any]:
    if steps.normalize:
        yield faiss.NormalizationTransform(steps.features)
    if steps.components is not None:
        yield _less(steps.mean)
        yield _times(steps.components / steps.scale[:, None])
    elif steps.dims < steps.features or (steps.scale != 1).any():
        yield _times(np.eye(steps.dims, steps.features) / steps.scale[:, None])
    if steps.cosine:
        yield faiss.NormalizationTransform(steps.dims)
    if steps.centre is not None:
        yield _less(steps.centre)


def _less(centre: Any) -> Any:
    transform = faiss.CenteringTransform(len(centre))
    _fill(transform.mean, centre)
    return transform


def _times(matrix: np.ndarray) -> Any:
    transform = faiss.LinearTransform(matrix.shape[1], matrix.shape[0], False)
    _fill(transform.A, matrix)
    return transform


def _fill(vector: Any, values: np.ndarray) -> None:
    faiss.copy_array_to_vector(values.astype(np.float32).ravel(), vector)
