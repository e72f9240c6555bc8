"""Each row's fate, from a join through the store, and changes.csv. No task holds more than a block of rows.

Rows are dealt out by a hash to one task for each block. It pairs what it can, and deals the rest out again by
the next round's hash. Fates go to the block of their row, whose task lists them.
"""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dr_dask.core import changes
from dr_dask.core.changes import FATES, LISTED, MARKS, Change
from dr_dask.core.space import Arrays
from dr_dask.stages.changes.versions import Versions
from dr_dask.stages.checkpoints import Step, run_steps, spans
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.lists import class_names
from dr_dask.store import arrays
from dr_dask.store.csv_files import encode_columns
from dr_dask.store.location import Location
from dr_dask.store.movement import HEADER
from dr_dask.store.receipts import load_arrays, name_for, save_arrays

SIDES = ("new", "old")
BLOCK_ROWS, USUAL_BLOCKS = (2**17, 2**20), 64
"""Every task reads from every other, so blocks grow with the rows as far as memory allows."""


@dataclass(frozen=True)
class Matching:
    versions: Versions
    place: Location
    block: int

    @classmethod
    def of(cls, ctx: Context, versions: Versions) -> "Matching":
        """Does whatever of the work is not stored."""
        rows = max(versions.old.rows, versions.new.rows)
        block = int(np.clip(1 << (rows // USUAL_BLOCKS).bit_length(), *BLOCK_ROWS))
        self = cls(
            versions, ctx.scratch("changes", name_for(versions.old.key, versions.new.key, block)), block
        )
        blocks = [(side, number) for side in SIDES for number in self.blocks(side)]
        for steps in (
            [Step(self._file("marks", *one), partial(self._mark, *one)) for one in blocks],
            *(
                [
                    Step(self._file("round", turn, hand), partial(self._pair, turn, hand))
                    for hand in self._hands
                ]
                for turn in range(len(versions.rounds))
            ),
            [Step(self._file("fates", *one), partial(self._list, *one)) for one in blocks],
        ):
            run_steps(ctx, "changes", steps)
        return self

    def blocks(self, side: str) -> range:
        return range(len(spans(getattr(self.versions, side).rows, self.block)))

    def counts(self) -> dict[str, int]:
        """Of each change in changes.csv, and of the `fresh` rows: those whose numbers no old row had."""
        found = (self._load("counts", side, number) for side in SIDES for number in self.blocks(side))
        return dict(zip((*LISTED, "fresh"), np.sum(list(found), axis=0).tolist(), strict=True))

    def sources(self, number: int) -> np.ndarray:
        """For each new row of this block, an old row with the same numbers; -1 where it is fresh."""
        return self._load("source", "new", number)

    def write(self, file: Location) -> None:
        with file.writer() as whole:
            whole.write(HEADER)
            for side in SIDES:
                for number in self.blocks(side):
                    with self._part(side, number).open() as part:
                        shutil.copyfileobj(part, whole)

    @property
    def _hands(self) -> range:
        return max(map(self.blocks, SIDES), key=len)

    def _file(self, *name: object) -> Location:
        return self.place / f"{'-'.join(map(str, name))}.npz"

    def _part(self, side: str, number: int) -> Location:
        return self.place / f"{side}-{number}.csv"

    def _load(self, name: str, side: str, number: int) -> np.ndarray:
        return load_arrays(self._file("fates", side, number), name)[""]

    def _dealt(self, side: str, marks: np.ndarray, turn: int) -> Arrays:
        return _grouped(f"marks/{side}", marks, marks[self.versions.rounds[turn][0][0]] % len(self._hands))

    def _mark(self, side: str, number: int) -> None:
        marks = self.versions.marks(side, *spans(getattr(self.versions, side).rows, self.block)[number])
        save_arrays(self._file("marks", side, number), **self._dealt(side, marks, 0))

    def _pair(self, turn: int, hand: int) -> None:
        def received(side: str) -> np.ndarray:
            files = [self._file("marks", side, number) for number in self.blocks(side)]
            if turn:
                files = [self._file("round", turn - 1, other) for other in self._hands]
            return _gathered(files, f"marks/{side}", hand, MARKS)

        rounds = self.versions.rounds
        before, after, old, new = changes.paired(received("old"), received("new"), rounds[turn])
        found = changes.fates(before, after, ids_are_names=rounds != changes.BY_CONTENT)
        gone, made = found["partner"][found["change"] == Change.RENAMED], {}
        if turn + 1 < len(rounds):
            made = self._dealt("old", old, turn + 1) | self._dealt("new", new, turn + 1)
        else:
            found = np.concatenate([found, changes.alone(new["row"], Change.ADDED)])
            gone = np.concatenate([gone, old["row"]])
        for side, fates in (("new", found), ("old", changes.alone(gone, Change.REMOVED))):
            made |= _grouped(f"fates/{side}", fates, fates["row"] // self.block)
        save_arrays(self._file("round", turn, hand), **made)

    def _list(self, side: str, number: int) -> None:
        turns = range(len(self.versions.rounds))
        files = (self._file("round", turn, hand) for turn in turns for hand in self._hands)
        fates = _gathered(files, f"fates/{side}", number, FATES)
        fates = fates[np.argsort(fates["row"], kind="stable")]
        is_fresh = np.isin(fates["change"], (Change.ADDED, Change.REPLACED))
        listed = fates[fates["change"] != Change.NONE]
        listed["change"][listed["change"] == Change.RENAMED] = Change.ADDED
        with self._part(side, number).writer() as part:
            for span in spans(len(listed), arrays.COLUMN_CHUNK):
                part.write(self._lines(side, listed[slice(*span)]))
        counts = [*np.bincount(listed["change"], minlength=len(LISTED)), is_fresh.sum()]
        source = np.where(is_fresh, -1, fates["partner"])
        save_arrays(self._file("fates", side, number), counts=counts, source=source)

    def _lines(self, side: str, fates: np.ndarray) -> bytes:
        dataset = getattr(self.versions, side)
        id, label = (arrays.take(dataset.location / name, fates["row"]) for name in ("id", "label"))
        own = class_names(dataset)[label]
        other = class_names(self.versions.old)[np.where(fates["change"] == Change.ADDED, -1, fates["before"])]
        labels = [other, own] if side == "new" else [own, other]
        return encode_columns([id, np.array(LISTED, object)[fates["change"]], *labels])


def _grouped(name: str, records: np.ndarray, to: np.ndarray) -> Arrays:
    order = np.argsort(to, kind="stable")
    numbers, starts = np.unique(to[order], return_index=True)
    parts = np.split(records[order], starts[1:])
    return {f"{name}/{number}:": part for number, part in zip(numbers.tolist(), parts, strict=False)}


def _gathered(files: Iterable[Location], name: str, number: int, dtype: np.dtype) -> np.ndarray:
    parts = (part for file in files for part in load_arrays(file, f"{name}/{number}:").values())
    return np.concatenate([np.empty(0, dtype), *parts])
