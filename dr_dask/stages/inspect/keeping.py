"""clean.csv: tasks write its parts, and the driver joins them."""

import shutil
from functools import partial

import numpy as np

from dr_dask.core.audit import cleaning
from dr_dask.sources import clean_list
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.lists import class_names
from dr_dask.stages.likeness.pairs import digest
from dr_dask.store import arrays
from dr_dask.store.csv_files import encode, encode_columns
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


def write_clean(ctx: Context, file: Location, dataset: Dataset, reason: np.ndarray) -> None:
    place = ctx.scratch("findings", name_for("clean", dataset.key, digest(reason)))
    arrays.write_array(place / "reason", reason, ("row",))
    parts = {place / f"{span[0]}.csv": slice(*span) for span in spans(dataset.rows, arrays.COLUMN_CHUNK)}
    run_steps(
        ctx, "clean", [Step(part, partial(_write_part, dataset, rows, part)) for part, rows in parts.items()]
    )
    with file.writer() as whole:
        whole.write(encode([clean_list.COLUMNS]))
        for part in parts:
            with part.open() as stream:
                shutil.copyfileobj(stream, whole)


def _write_part(dataset: Dataset, rows: slice, part: Location) -> None:
    reason = arrays.read(part.parent / "reason", rows)
    keep = np.array(["false", "true"], object)[cleaning.keep(reason).astype(np.int8)]
    label = class_names(dataset)[dataset.column("label", rows)]
    part.write_bytes(encode_columns([dataset.column("id", rows), label, keep, cleaning.TEXT[reason]]))
