"""Pictures that a person can judge: in colour and from the source, or else as they are stored."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from dr_dask.core.space import Arrays
from dr_dask.errors import DrDaskError
from dr_dask.options.job import Job
from dr_dask.progress import log
from dr_dask.sources import images
from dr_dask.sources.files.reader import File, Unread
from dr_dask.sources.images import PixelRecipe, Unreadable
from dr_dask.sources.originals import locate
from dr_dask.stages.checkpoints import Checkpoints
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.survey import Survey
from dr_dask.stages.likeness.descriptions import Shaped
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset

SIDE = 128
FILES_PER_TASK = 32


def thumbnails(ctx: Context, job: Job, dataset: Dataset, ids: dict[int, str]) -> dict[int, np.ndarray]:
    """(y, x, channel) for these rows of the data group that `job` read."""
    found = _from_source(ctx, job, dataset, ids) if "pixels" in dataset.recipe and job.source else {}
    if lacking := [row for row, id in ids.items() if id not in found]:
        found |= zip(
            map(ids.__getitem__, lacking),
            Shaped.pictures(dataset).take(np.array(lacking), _thinned),
            strict=True,
        )
    return {row: found[id] for row, id in ids.items()}


def _thinned(pictures: np.ndarray) -> np.ndarray:
    step = max(1, max(pictures.shape[1:3]) // SIDE)
    return pictures[:, ::step, ::step]


def _from_source(ctx: Context, job: Job, dataset: Dataset, ids: dict[int, str]) -> dict[str, np.ndarray]:
    try:
        with Survey(ctx) as crew:
            reader, files, is_sequential = locate(job, dataset.recipe, set(ids.values()), ctx.out, crew)
    except (DrDaskError, OSError) as error:
        log.warning("The report shows the stored pictures, since the source cannot be read again: %s", error)
        return {}
    span = dataset.recipe["range"] and tuple(dataset.recipe["range"])
    recipe = PixelRecipe((SIDE, SIDE), True, "shrink", job.max_pixels, job.range)
    tasks, named = (
        Checkpoints(ctx, ctx.scratch("findings", name_for("thumbnails", dataset.key, list(files)))),
        list(files),
    )
    step, places = len(files) if is_sequential else FILES_PER_TASK, list(enumerate(files.values()))
    work = [
        tasks(f"thumbnails-{start}", partial(_decode, reader, recipe, span, places[start : start + step]))
        for start in range(0, len(files), step or 1)
    ]
    return {
        named[int(at)]: one for part in tasks.settle("thumbnails", work) for at, one in part.load().items()
    }


def _decode(
    reader: Any, recipe: PixelRecipe, span: tuple[float, float] | None, files: list[tuple[int, File]]
) -> Arrays:
    """A file that has gone or changed since it was stored is left out."""
    made = {}
    with reader() as opened:
        for place, file in files:
            with suppress(Unread, Unreadable, MemoryError):
                content = opened.read(file)
                decoded = (images.from_array if isinstance(content, np.ndarray) else images.decode)(
                    content, recipe
                )
                pixels = decoded.pixels
                if decoded.low is not None and decoded.high is not None:
                    pixels = images.to_bytes(pixels, *(span or (decoded.low, decoded.high)))
                image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
                image.thumbnail((SIDE, SIDE))
                made[str(place)] = np.atleast_3d(np.asarray(image))
    return made
