"""Opening pictures, whether they are files or an array's rows."""

from typing import TYPE_CHECKING

import numpy as np

from dr_dask.sources.arrays import ArrayRows
from dr_dask.sources.kinds import PictureSource, stored_dtype
from dr_dask.sources.labels import assign
from dr_dask.sources.request import Request
from dr_dask.store.location import Location
from dr_dask.store.schema import Shape

if TYPE_CHECKING:
    from dr_dask.sources.files.catalog import Catalog

PICTURE_BYTES = 150_000_000
"""Decoding a photograph of 24 million pixels."""


def open_pictures(
    request: Request, location: Location | None, items: "Catalog | ArrayRows", labels: assign.Labels
) -> PictureSource:
    from dr_dask.sources.picture_recipe import PictureRecipe

    keep = assign.rows_to_keep(labels, items.ids, request.job, request.need_labels, "images")
    recipe = PictureRecipe.for_source(request.job, request.stored, items)
    features, rows = recipe.record["features"], int(np.count_nonzero(keep))
    dtype = stored_dtype(features.base, request.normalize)
    held = recipe.model.worker_bytes if recipe.model else PICTURE_BYTES
    shape = Shape(rows, features.shape[0], dtype, len(labels.classes), rows, items.source_bytes, held)
    return PictureSource(
        **request.common(location, shape), items=items, recipe=recipe, labels=labels, keep=keep
    )
