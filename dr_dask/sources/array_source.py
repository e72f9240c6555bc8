"""Opening an array."""

from typing import Any

import numpy as np

from dr_dask.sources.arrays.rows import ArrayRows
from dr_dask.sources.kinds import TASK_BYTES, ArraySource, Source, stored_dtype
from dr_dask.sources.labels import assign
from dr_dask.sources.picture_source import open_pictures
from dr_dask.sources.request import FOR_TABLES, Request
from dr_dask.store.schema import Shape


def open_array(request: Request, items: ArrayRows, given: Any) -> Source:
    from dr_dask.sources.arrays.labelling import labels_of

    request.refuse(FOR_TABLES, "tables", "an array")
    labels = labels_of(items, given, request.job, request.database)
    if request.stored:
        as_pictures = items.holds_images and "pixels" in request.stored
        items.require_layout(None if as_pictures else request.stored.get("row_shape"))
    else:
        as_pictures = request.job.size is not None or request.job.features != "pixels"
    if as_pictures:
        items.require_images()
        return open_pictures(request, items.location, items, labels)
    keep = assign.rows_to_keep(labels, items.ids(), request.job, request.need_labels, "rows")
    dtype, rows = stored_dtype(items.array.dtype, request.normalize), int(np.count_nonzero(keep))
    shape = Shape(rows, items.features, dtype, len(labels.classes), 0, items.source_bytes, TASK_BYTES)
    recipe: dict[str, Any] = {
        "kind": "array",
        "image_shape": items.image_shape,
        "dtype": items.array.dtype.name,
    }
    recipe["row_shape"] = items.row_shape
    return ArraySource(
        **request.common(items.location, shape), items=items, recipe=recipe, labels=labels, keep=keep
    )
