"""clean.csv: every row, and whether to keep it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dr_dask.core.audit import cleaning
from dr_dask.sources import clean_list
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.lists import class_names
from dr_dask.stages.likeness.pairs import digest
from dr_dask.stages.rows.parts import write_lines
from dr_dask.stages.rows.sparse import SparseColumn, sparse_column
from dr_dask.store.csv_files import encode, encode_columns
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


def write_clean(ctx: Context, file: Location, dataset: Dataset, rows: np.ndarray, reason: np.ndarray) -> None:
    """`rows` are those that have a reason."""
    place = ctx.scratch("findings", name_for("clean", dataset.key, digest(rows), digest(reason)))
    lines = partial(_lines, dataset, sparse_column(place / "reasons.npz", dataset.rows, rows, reason))
    write_lines(ctx, file, place, encode([clean_list.COLUMNS]), dataset.rows, lines)


def _lines(dataset: Dataset, reasons: SparseColumn, rows: slice) -> Iterator[bytes]:
    reason = reasons[rows]
    keep = np.array(["false", "true"], object)[cleaning.keep(reason).astype(np.int8)]
    label = class_names(dataset)[dataset.column("label", rows)]
    yield encode_columns([dataset.column("id", rows), label, keep, cleaning.TEXT[reason]])
