"""Each row's fate, from a join through the store, and changes.csv.

The passes go over the new rows and then the old ones, as one list. Rows are dealt out by a hash. Each block
pairs what it can, and deals the rest out by the next round's hash. Fates go to the block of their row.
"""

from dataclasses import dataclass

import numpy as np

from dr_dask.array.tasks import prefixed
from dr_dask.core import changes
from dr_dask.core.changes import FATES, LISTED, MARKS, Change
from dr_dask.core.space import Arrays
from dr_dask.stages.changes.versions import Versions
from dr_dask.stages.checkpoints import spans
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.lists import class_names
from dr_dask.stages.rows import parts
from dr_dask.stages.rows.passes import Block, Pass, Passes, blocks_of, deal
from dr_dask.store import arrays
from dr_dask.store.csv_files import encode_columns
from dr_dask.store.location import Location
from dr_dask.store.movement import HEADER
from dr_dask.store.receipts import name_for


@dataclass(frozen=True)
class Matching:
    versions: Versions
    listed: Pass
    step: int
    """The rows of a block."""

    @classmethod
    def of(cls, ctx: Context, versions: Versions) -> "Matching":
        """Does whatever of the work is not stored."""
        old, new = versions.old, versions.new
        passes = Passes(ctx, ctx.scratch("changes", name_for(old.key, new.key)), new.rows + old.rows)
        done = [passes("marks", _mark, versions)]
        for turn in range(len(versions.rounds)):
            done.append(passes(f"pairs-{turn + 1}", _pair, versions, turn, done[-1]))
        return cls(versions, passes("changes", _list, versions, done[1:]), blocks_of(passes.rows)[0].step)

    def counts(self) -> dict[str, int]:
        """Of each change in changes.csv, and of the `fresh` rows: those whose numbers no old row had."""
        return dict(zip((*LISTED, "fresh"), self.listed.total("counts").tolist(), strict=True))

    def sources(self, rows: np.ndarray) -> np.ndarray:
        """For each of these new rows, an old row with the same numbers; -1 where it is fresh."""
        return self.listed.at(rows, self.step)

    def write(self, file: Location) -> None:
        parts.join(file, HEADER, (_part(self.listed, number) for number in range(self.listed.blocks)))


def _mark(versions: Versions, block: Block) -> Arrays:
    first_old, (start, stop) = versions.new.rows, (block.rows.start, block.rows.stop)
    shares = {"new": (start, min(stop, first_old)), "old": (max(0, start - first_old), stop - first_old)}
    marks = np.concatenate(
        [versions.marks(side, *span) for side, span in shares.items() if span[0] < span[1]]
    )
    marks["row"] = block.numbers
    return _for_round(versions, 0, marks, block)


def _for_round(versions: Versions, turn: int, marks: np.ndarray, block: Block) -> Arrays:
    return _dealt(marks, (marks[versions.rounds[turn][0][0]] % block.blocks).astype(np.int64))


def _dealt(records: np.ndarray, to: np.ndarray) -> Arrays:
    return deal(to, records.dtype, *(records[name] for name in records.dtype.names or ()))


def _pair(versions: Versions, turn: int, dealt: Pass, block: Block) -> Arrays:
    rounds, first_old = versions.rounds, versions.new.rows
    old, new, rest = changes.paired(dealt.records_for(block, MARKS), first_old, rounds[turn])
    fates, made = changes.fates(old, new, ids_are_names=rounds != changes.BY_CONTENT), {}
    alone = fates["partner"][fates["change"] == Change.RENAMED]
    if turn + 1 < len(rounds):
        made = _for_round(versions, turn + 1, rest, block)
    else:
        alone = np.concatenate([alone, rest["row"]])
    fates = np.concatenate([fates, changes.unpaired(alone, first_old)])
    return made | prefixed("fates/", _dealt(fates, fates["row"] // block.step))


def _list(versions: Versions, rounds: list[Pass], block: Block) -> Arrays:
    dealt = (part[""] for one in rounds for part in one.each(f"fates/{block.number}/") if part)
    fates = np.concatenate([np.empty(0, FATES), *dealt])
    fates = fates[np.argsort(fates["row"], kind="stable")]
    listed = fates[fates["change"] != Change.NONE]
    listed["change"][listed["change"] == Change.RENAMED] = Change.ADDED
    with _part(rounds[0], block.number).writer() as part:
        for side in np.split(listed, [listed["row"].searchsorted(versions.new.rows)]):
            part.writelines(
                _lines(versions, side[slice(*span)]) for span in spans(len(side), arrays.COLUMN_CHUNK)
            )
    new = fates[fates["change"] != Change.REMOVED]
    is_fresh = np.isin(new["change"], (Change.ADDED, Change.REPLACED))
    return {
        "counts": np.array([*np.bincount(listed["change"], minlength=len(LISTED)), is_fresh.sum()]),
        "values": np.where(is_fresh, -1, new["partner"] - versions.new.rows),
    }


def _lines(versions: Versions, fates: np.ndarray) -> bytes:
    """Of new rows only, or of old ones only."""
    is_old = fates["change"][0] == Change.REMOVED
    dataset, rows = (
        (versions.old, fates["row"] - versions.new.rows) if is_old else (versions.new, fates["row"])
    )
    id, label = (arrays.take(dataset.location / name, rows) for name in ("id", "label"))
    own = class_names(dataset)[label]
    other = class_names(versions.old)[np.where(fates["change"] == Change.ADDED, -1, fates["before"])]
    return encode_columns(
        [id, np.array(LISTED, object)[fates["change"]], *([own, other] if is_old else [other, own])]
    )


def _part(beside: Pass, number: int) -> Location:
    return beside.folder / f"{number}.csv"
