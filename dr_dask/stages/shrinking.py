"""Refusing to replace results with those of a source that has lost much of what it had."""

from collections import Counter
from contextlib import suppress

import numpy as np

from dr_dask.errors import DamagedError, DrDaskError
from dr_dask.stages.context import Context
from dr_dask.stages.rows.census import label_sizes
from dr_dask.stages.rows.identical import surviving
from dr_dask.store import arrays
from dr_dask.store.record import Largest, Record, read_record
from dr_dask.store.schema import Dataset

SIZEABLE_ROWS = 20
"""A class that loses this many rows matters in a source of any size."""
SIZEABLE_SHARE, FEWEST_ROWS = 0.05, 5
"""Smaller classes matter where together they lose this share of the source, and this many rows."""
REMEMBERED_CLASSES = 1000
"""Any others are measured against the last run."""
_REMEDY = (
    "The published results are kept. Check that the source is whole and mounted, "
    "or give --allow-shrink if this is meant."
)


def check(ctx: Context, previous: Record, dataset: Dataset, allow_shrink: bool) -> Largest:
    """Returns what the next run is to be measured against."""
    if not allow_shrink and previous.get("data_key") == dataset.key and "largest" in previous:
        return previous["largest"]
    rows, classes = dataset.rows, _class_sizes(ctx, dataset)
    if previous and not allow_shrink:
        most_rows, most = _largest(ctx, previous)
        if 2 * rows < most_rows:
            raise DrDaskError(f"The source has {rows:,} rows; an earlier run had {most_rows:,}. {_REMEDY}")
        if most - classes:
            most -= _relabelled(ctx, previous, dataset, most, classes)
            _check_classes(most, classes, most_rows)
        rows, classes = max(rows, most_rows), classes | most
    return {"rows": rows, "classes": dict(classes.most_common(REMEMBERED_CLASSES))}


def _largest(ctx: Context, previous: Record) -> tuple[int, Counter[str]]:
    """Where a folder does not record it, the kept runs are all that is known."""
    rows, classes = previous["counts"]["rows"], Counter[str]()
    with suppress(DamagedError):
        classes = _class_sizes(ctx, _stored(ctx, previous))
    if "largest" in previous:
        return previous["largest"]["rows"], classes | Counter(previous["largest"]["classes"])
    for record in filter(None, [previous, *(read_record(ctx.out / run) for run in previous["kept"])]):
        rows = max(rows, record["counts"]["rows"])
        if record["job"]["allow_shrink"]:
            break
    return rows, classes


def _check_classes(most: Counter[str], classes: Counter[str], rows: int) -> None:
    gone = Counter({name: size - classes[name] for name, size in most.items() if 2 * classes[name] < size})
    if max(gone.values(), default=0) >= SIZEABLE_ROWS or gone.total() >= max(
        FEWEST_ROWS, SIZEABLE_SHARE * rows
    ):
        [(name, _)] = gone.most_common(1)
        others = f", and {len(gone) - 1:,} more lost most of theirs" if len(gone) > 1 else ""
        raise DrDaskError(
            f"The class {name!r} has {classes[name]:,} rows; an earlier run had {most[name]:,}{others}. "
            f"{_REMEDY}"
        )


def _stored(ctx: Context, previous: Record) -> Dataset:
    """As far as counting its labels needs."""
    group = ctx.out / previous["data"]
    rows, classes = (arrays.open_array(group / name).shape[0] for name in ("label", "classes"))
    return Dataset(group, group.name, rows, 0, "", classes, {})


def _class_sizes(ctx: Context, dataset: Dataset) -> Counter[str]:
    return _named(dataset, label_sizes(ctx, dataset))


def _named(dataset: Dataset, sizes: np.ndarray) -> Counter[str]:
    return Counter(dict(zip(dataset.column("classes").tolist(), sizes[:-1].tolist(), strict=True)))


def _relabelled(
    ctx: Context, previous: Record, new: Dataset, most: Counter[str], classes: Counter[str]
) -> Counter[str]:
    """The part of each class's largest size that has gone to another label, or to none."""
    with suppress(DamagedError):
        if (found := surviving(ctx, old := _stored(ctx, previous), new)).any():
            moved, before = _named(old, found) - classes, _class_sizes(ctx, old)
            return Counter({name: most[name] * rows // before[name] for name, rows in moved.items()})
    # The rows are made in another way now, so only their numbers can tell.
    missing, gained = most - classes, (classes - most).total() + new.rows - classes.total()
    return missing if 2 * gained >= missing.total() else Counter()
