"""The data group's arrays of one value for each row. The driver writes only the labels and the splits."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from dr_dask.options.job import Job
from dr_dask.secrets import redact
from dr_dask.sources import hashes
from dr_dask.sources.ids import Ids, Part
from dr_dask.sources.labels.assign import Labels
from dr_dask.sources.shelf import Shelved
from dr_dask.stages.checkpoints import names_in, spans
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.grouping import Lowest, lowest_rows
from dr_dask.stages.ingest.selection import Picked, Selection
from dr_dask.store import arrays
from dr_dask.store.group_names import GroupNames
from dr_dask.store.location import Location

ID_ROWS = 8 * arrays.COLUMN_CHUNK
"""That are written at once."""

Picks = list[tuple[tuple[Part, Shelved | None], Picked]]


@dataclass
class RowColumns:
    ctx: Context
    ids: Ids
    selection: Selection
    labels: Labels
    shared_folder: str = ""
    """Left out of the ids' hashes, so that an archive of a folder gets that folder's folds."""
    id_hash: list[Shelved] | None = None

    def key(self) -> list[Any]:
        """Of the labels and the groups."""
        return [self.labels.key(), self._lowest and self._lowest.digest()]

    @cached_property
    def _lowest(self) -> Lowest | None:
        groups, rows = self.labels.group, len(self.labels.label)
        return lowest_rows(self.ctx, self.ids, groups, self.selection, rows) if groups else None

    def names(self, options: Job, are_places: bool) -> GroupNames | None:
        """Groups that `are_places`, or follow from the rows' numbers, mean nothing to another source."""
        if not self._lowest or are_places:
            return None
        ctx, key = self.ctx, self._lowest.keep_pseudonyms(self.ctx, len(self.labels.label))
        keyed_by = redact((ctx.keyed_by or ctx.out).url)
        return GroupNames(key, str(ctx.pseudonyms.id), keyed_by, options.group_pattern, options.group_column)

    def write(self, group: Location) -> None:
        rows, done = len(self.labels.label), names_in(group / "id_hash/c")
        for name, dtype in (("id", str), ("id_hash", "u8"), ("group", "i8")):
            _column(group / name, rows, dtype)
        parts = list(zip(self.ids.parts, self.id_hash or repeat(None), strict=False))
        missing = [
            (start, self.selection.picks(parts, slice(start, stop)))
            for start, stop in spans(rows, ID_ROWS)
            if str((stop - 1) // arrays.COLUMN_CHUNK) not in done
        ]
        write = partial(_write_ids, group, len(self.shared_folder), self._lowest)
        self.ids.crew.map("ids", write, missing, self.ids.is_large)
        _fill(group / "label", self.labels.label, "i4")
        if splits := self.labels.splits:
            _fill(group / "split", splits.label, "i2")
            arrays.write_array(group / "splits", np.array(splits.classes, np.dtypes.StringDType()), ("part",))
        arrays.write_array(
            group / "classes", np.array(self.labels.classes, np.dtypes.StringDType()), ("class",)
        )


def _write_ids(group: Location, skip: int, lowest: Lowest | None, span: tuple[int, Picks]) -> None:
    """From the row at which the span begins. Its last chunk of `id_hash` comes last, and is its receipt."""
    ids, hashed = [], []
    for (part, id_hash), picked in span[1]:
        own = list(map(part.ids().__getitem__, picked.rows().tolist()))
        ids.append(np.array(own, np.dtypes.StringDType()))
        hashed.append(id_hash.load()[picked.rows()] if id_hash else hashes.of_texts(id[skip:] for id in own))
    rows = span[0] + np.arange(sum(map(len, ids)))
    groups = lowest.at(rows) if lowest else rows
    for name, values in {
        "id": np.concatenate(ids),
        "group": groups,
        "id_hash": np.concatenate(hashed),
    }.items():
        column = arrays.open_array(group / name, write=True)
        for start, stop in spans(len(values), arrays.COLUMN_CHUNK):
            column[span[0] + start : span[0] + stop] = values[start:stop]


def _fill(location: Location, values: np.ndarray, dtype: str) -> None:
    """A few chunks at a time, since Zarr would copy them all at once."""
    column = _column(location, len(values), dtype)
    for start, stop in spans(len(values), ID_ROWS):
        column[start:stop] = values[start:stop].astype(dtype)


def _column(location: Location, rows: int, dtype: Any) -> Any:
    return arrays.create_array(location, (rows,), (arrays.COLUMN_CHUNK,), dtype, ("row",))
