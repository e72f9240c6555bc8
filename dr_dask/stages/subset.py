"""Some of a data group's rows, gathered into arrays of their own."""

from functools import partial
from typing import Any

import numpy as np

from dr_dask.array.search import Points
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.split import Split
from dr_dask.store import arrays, folder
from dr_dask.store.arrays import StoredArray
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import DATA_ARRAYS, Dataset

ROWS_PER_TASK = 2**18
LEAST_CHUNK = 64


def queries(ctx: Context, split: Split) -> Points:
    """A sample is gathered, so that no tile reads all rows to find its queries."""
    dataset, count = split.queries, len(split.queried)
    if split.sample is None:
        return Points(dataset.array("features"), split.references.fold)
    place = ctx.scratch("queries", split.key)
    step = min(dataset.chunk_rows, max(LEAST_CHUNK, count * ROWS_PER_TASK // dataset.rows))
    run_steps(ctx, "sample", _gathering(dataset.location, "features", split.sample, count, place, step))
    features = StoredArray(place / "features", (count, dataset.features), dataset.dtype)
    if split.fold is None:
        return Points(features)
    arrays.write_array(place / "fold", split.fold[split.queried], ("row",))
    return Points(features, StoredArray(place / "fold", (count,), split.fold.dtype.name))


def subset(ctx: Context, dataset: Dataset, name: str, rows: np.ndarray) -> Dataset:
    """A data group of these rows, which `name` tells from the data set's other subsets."""
    key = name_for(dataset.key, name)
    place, label = ctx.kept("data", key), dataset.column("label")[rows]
    present = np.unique(label[label >= 0])
    recipe: dict[str, Any] = dataset.recipe | {"splits": []}
    made = Dataset(place, key, len(rows), dataset.features, dataset.dtype, len(present), recipe)
    if (place / "zarr.json").exists():
        return made
    chosen = ctx.scratch("subset", key) / "rows"
    arrays.write_array(chosen, rows, ("row",))
    _, first, group = np.unique(dataset.column("group")[rows], return_index=True, return_inverse=True)
    own = {
        "label": np.where(label < 0, -1, present.searchsorted(label)).astype(np.int32),
        "classes": dataset.column("classes")[present],
        "group": first[group],
    }
    for array, values in own.items():
        arrays.write_array(place / array, values, DATA_ARRAYS[array])
    stored = {entry.name for entry in dataset.location.entries()} & DATA_ARRAYS.keys()
    copied = sorted(stored - {*own, "split", "splits"})
    steps = [
        step for array in copied for step in _gathering(dataset.location, array, chosen, len(rows), place)
    ]
    run_steps(ctx, "split", steps)
    sizes = {size: getattr(made, size) for size in ("rows", "features", "dtype", "classes")}
    arrays.create_group(place, {"format": folder.FORMAT, "recipe": recipe, "sizes": sizes, "counts": {}})
    return made


def _gathering(
    group: Location, name: str, rows: Location, count: int, to: Location, step: int | None = None
) -> list[Step]:
    source = arrays.open_array(group / name)
    shape, chunk = source.shape[1:], step or source.chunks[0]
    dtype = str if source.dtype.kind == "T" else source.dtype
    arrays.create_array(
        to / name, (count, *shape), (chunk, *shape), dtype, DATA_ARRAYS[name], name != "features"
    )
    gather = partial(_gather, group / name, rows, to / name)
    cut = spans(count, step or chunk * (1 + count // (1024 * chunk)))
    return [Step(to / f"done/{name}-{span[0]}", partial(gather, span, chunk)) for span in cut]


def _gather(source: Location, rows: Location, to: Location, span: tuple[int, int], chunk: int) -> None:
    array, chosen = arrays.open_array(to, write=True), arrays.read(rows, slice(*span))
    for start, stop in spans(len(chosen), chunk):
        array[span[0] + start : span[0] + stop] = arrays.take(source, chosen[start:stop])
