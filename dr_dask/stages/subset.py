"""Some of a data group's rows, gathered into arrays of their own."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dr_dask.array.tile import Points
from dr_dask.progress import log
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.folded import refilled, training_means
from dr_dask.stages.rows.splitting import Part
from dr_dask.stages.split import Split
from dr_dask.store import arrays, folder
from dr_dask.store.arrays import StoredArray
from dr_dask.store.group_names import KIND, GroupNames, as_test_rows, plain_recipe, with_names
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import DATA_ARRAYS, Dataset
from dr_dask.words import plural

ROWS_PER_TASK = 2**18
LEAST_CHUNK = 64


def queries(ctx: Context, split: Split) -> Points:
    """A sample is gathered, so that no tile reads all rows to find its queries."""
    dataset, count = split.queries, len(split.queried)
    if split.sample is None:
        return Points(dataset.array("features"), split.references.fold)
    place = ctx.scratch("queries", split.key)
    step = min(dataset.chunk_rows, max(LEAST_CHUNK, count * ROWS_PER_TASK // dataset.rows))
    names = ["features"] if split.references.means is None else ["features", "missing"]
    names += ["length"] if "missing" in names and dataset.recipe["normalize"] else []
    steps = [_gathering(dataset.location, name, split.sample, count, place, step) for name in names]
    run_steps(ctx, "sample", [step for own in steps for step in own])
    features = StoredArray(place / "features", (count, dataset.features), dataset.dtype)
    if split.fold is None:
        return Points(features)
    arrays.write_array(place / "fold", split.fold, ("row",))
    return Points(features, StoredArray(place / "fold", (count,), split.fold.dtype.name))


def by_split(ctx: Context, dataset: Dataset, training: str, test: str) -> tuple[Dataset, Dataset]:
    """A data group for each of the two splits. Missing values take the training rows' means."""
    names = dataset.recipe["splits"]
    stored = StoredArray(dataset.location / "split", (dataset.rows,), "int16")
    if unsplit := int(Part(dataset, -1).counted(ctx)["before"][-1]):
        log.warning(
            "%s in no split, and left out", plural(unsplit, "row") + (" is" if unsplit == 1 else " are")
        )
    means = training_means(ctx, dataset, stored, names.index(training))
    old, new = (
        with_names(_subset(ctx, dataset, name, means), _names(ctx, dataset, name))
        for name in (training, test)
    )
    return old, as_test_rows(new, GroupNames.of(old))


def _names(ctx: Context, dataset: Dataset, split: str) -> GroupNames:
    """Within one source, even groups without names can be compared."""
    named = GroupNames.of(dataset)
    key = name_for(dataset.key, split, named and named.key)
    if not ((place := ctx.kept(KIND, key)) / "whole").exists():
        part = Part(dataset, dataset.recipe["splits"].index(split))
        part.write_names(ctx, named.values(dataset) if named else None, place / "values")
        (place / "whole").write_bytes(b"")
    return replace(named, key=key) if named else GroupNames(key, dataset.key)


def _subset(ctx: Context, dataset: Dataset, name: str, means: np.ndarray | None) -> Dataset:
    key, part = name_for(dataset.key, name), Part(dataset, dataset.recipe["splits"].index(name))
    place, counted = ctx.kept("data", key), part.counted(ctx)
    rows, present = int(counted["before"][-1]), counted["classes"]
    recipe: dict[str, Any] = (
        plain_recipe(dataset.recipe) | {"splits": []} | ({} if means is None else {"means": means.tolist()})
    )
    made = Dataset(place, key, rows, dataset.features, dataset.dtype, len(present), recipe)
    if (place / "zarr.json").exists():
        return made
    chosen = part.write(ctx, ctx.scratch("subset", key), place)
    arrays.write_array(place / "classes", dataset.column("classes")[present], DATA_ARRAYS["classes"])
    stored = {entry.name for entry in dataset.location.entries()} & DATA_ARRAYS.keys()
    copied = sorted(
        stored - {"label", "classes", "group", "split", "splits", "missing", "length", "given_hash"}
    )
    steps = [
        step
        for array in copied
        for step in _gathering(dataset.location, array, chosen, rows, place, means=means)
    ]
    run_steps(ctx, "split", steps)
    sizes = {size: getattr(made, size) for size in ("rows", "features", "dtype", "classes")}
    arrays.create_group(place, {"format": folder.FORMAT, "recipe": recipe, "sizes": sizes, "counts": {}})
    return made


def _gathering(
    group: Location,
    name: str,
    rows: Location,
    count: int,
    to: Location,
    step: int | None = None,
    means: np.ndarray | None = None,
) -> list[Step]:
    source = arrays.open_array(group / name)
    shape, chunk = source.shape[1:], step or source.chunks[0]
    dtype = str if source.dtype.kind == "T" else source.dtype
    arrays.create_array(
        to / name, (count, *shape), (chunk, *shape), dtype, DATA_ARRAYS[name], name != "features"
    )
    gather = partial(_gather, group / name, rows, to / name, means if name == "features" else None)
    cut = spans(count, step or chunk * (1 + count // (1024 * chunk)))
    return [Step(to / f"done/{name}-{span[0]}", partial(gather, span, chunk)) for span in cut]


def _gather(
    source: Location,
    rows: Location,
    to: Location,
    means: np.ndarray | None,
    span: tuple[int, int],
    chunk: int,
) -> None:
    array, chosen = arrays.open_array(to, write=True), arrays.read(rows, slice(*span))
    for start, stop in spans(len(chosen), chunk):
        values = arrays.take(source, chosen[start:stop])
        if means is not None:
            some, lengths = chosen[start:stop], source.parent / "length"
            length = arrays.take(lengths, some) if (lengths / "zarr.json").exists() else None
            values = refilled(values, arrays.take(source.parent / "missing", some), means, length)
        array[span[0] + start : span[0] + stop] = values
