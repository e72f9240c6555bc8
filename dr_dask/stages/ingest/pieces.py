"""A table to pieces in the store. Workers read a share each, and a finished share outlasts a kill."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dr_dask.errors import DamagedError, InputError
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.records import RowBatch
from dr_dask.sources.tables.shares import Share, Span, Start, TableReader, Tally
from dr_dask.stages.checkpoints import names_in
from dr_dask.stages.context import Context
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, load_json, name_for, save_arrays

PIECE_NUMBERS = 2**20
PIECE_ROWS = 2**15


class Piece(NamedTuple):
    """Consecutive rows, with their numbers in one file and their text in another."""

    stem: Location
    rows: int
    shift: int
    """To add to ids that are the rows' numbers, where its share was read before those were known."""

    def features(self) -> np.ndarray:
        return load_arrays(Location(f"{self.stem}.npz"))["features"]

    def ids(self) -> list[str]:
        [ids] = self.notes("ids")
        return [str(int(id) + self.shift) for id in ids] if self.shift else ids

    def notes(self, *names: str) -> list[list[Any]]:
        """Of its labels, groups and splits; and of the id and the reason of each row that was `dropped`."""
        return list(map(_load(Location(f"{self.stem}.json")).__getitem__, names))


class Read(NamedTuple):
    pieces: list[Piece]
    means: list[float | None]
    """Of each column's values, if it has any."""
    missing: int
    dropped: int


class _Order(NamedTuple):
    number: int
    share: Share
    start: Start

    @property
    def name(self) -> str:
        return f"{self.number}-{name_for(self.share if isinstance(self.share, Span) else None, self.start)}"


@dataclass(frozen=True)
class Reading:
    reader: TableReader
    pseudonyms: Pseudonyms
    place: Location

    def run(self, ctx: Context) -> Read:
        """All shares at once; and again those whose reading depended on what came before them."""
        orders = [_Order(number, share, Start()) for number, share in enumerate(self.reader.shares())]
        while True:
            done = names_in(self.place / "done")
            left = [order for order in orders if order.name not in done]
            faults = dict(
                zip((order.number for order in left), ctx.map("read", self._read, left), strict=True)
            )
            if (mended := self._mended(orders, faults)) == orders:
                break
            orders = mended
        self.reader.finish(Tally(*self._summary(order)["tally"]) for order in orders)
        return self._joined(orders)

    def _mended(self, orders: list[_Order], faults: dict[int, str | None]) -> list[_Order]:
        """A fault counts only in a share that began where it was assumed to, and ends with a row."""
        mended, true = list(orders), Start()
        for order in orders:
            number, share, _ = order
            if fault := faults.get(number):
                if mended != orders:
                    return mended
                again = _Order(number, Span(share.start, None) if isinstance(share, Span) else share, true)
                if again == order:
                    raise InputError(fault)
                return [*orders[:number], again, *([] if isinstance(share, Span) else orders[number + 1 :])]
            if not (tally := Tally(*self._summary(order)["tally"])).holds(order.start, true):
                mended[number] = order._replace(start=true)
            true = tally.after(true)
        return mended

    def _joined(self, orders: list[_Order]) -> Read:
        pieces, before, sums, absent = list[Piece](), 0, np.zeros(1), np.zeros(1, np.int64)
        for order in orders:
            own = self._summary(order)
            shift = before - order.start.rows if self.reader.layout.id_at is None else 0
            pieces += [
                Piece(self.place / f"{order.name}/{n}", rows, shift) for n, rows in enumerate(own["rows"])
            ]
            before, sums, absent = (
                before + Tally(*own["tally"]).rows,
                sums + own["sums"],
                absent + own["absent"],
            )
        kept = sum(piece.rows for piece in pieces)
        present = (kept - absent).tolist()
        means = [
            total / count if count else None for total, count in zip(sums.tolist(), present, strict=True)
        ]
        return Read(pieces, means, int(absent.sum()), before - kept)

    def _summary(self, order: _Order) -> dict[str, Any]:
        return _load(self.place / f"done/{order.name}")

    def _read(self, order: _Order) -> str | None:
        """On a worker. Returns what is wrong with the share, if anything."""
        tally, rows, sums, absent = list[Tally](), list[int](), np.zeros(1), np.zeros(1, np.int64)

        def batches() -> Iterator[RowBatch]:
            tally.append((yield from self.reader.read(order.share, order.start)))

        try:
            for some in _pieces(batches()):
                features = self._save(some, self.place / f"{order.name}/{len(rows)}")
                sums = sums + np.nansum(features, axis=0, dtype=np.float64)
                absent = absent + np.isnan(features).sum(axis=0)
                rows.append(len(features))
        except InputError as fault:
            return str(fault)
        summary = {"tally": tally[0], "rows": rows, "sums": sums.tolist(), "absent": absent.tolist()}
        (self.place / f"done/{order.name}").write_bytes(json.dumps(summary).encode())
        return None

    def _save(self, batches: list[RowBatch], stem: Location) -> np.ndarray:
        features = np.concatenate([_compact(batch.features) for batch in batches])
        notes = {
            name: [item for batch in batches for item in getattr(batch, name)]
            for name in ("ids", "labels", "groups", "splits", "dropped")
        }
        # A group may name a patient, so it is not written out.
        notes["groups"] = [group and str(self.pseudonyms(group)) for group in notes["groups"]]
        save_arrays(Location(f"{stem}.npz"), features=features)
        Location(f"{stem}.json").write_bytes(json.dumps(notes).encode())
        return features


def _load(file: Location) -> Any:
    if (value := load_json(file)) is None:
        raise DamagedError(file.url)
    return value


def _pieces(batches: Iterable[RowBatch]) -> Iterator[list[RowBatch]]:
    piece: list[RowBatch] = []
    for batch in batches:
        piece.append(batch)
        numbers = sum(held.features.size for held in piece)
        if numbers >= PIECE_NUMBERS or sum(len(held.ids) + len(held.dropped) for held in piece) >= PIECE_ROWS:
            yield piece
            piece = []
    if piece:
        yield piece


def _compact(values: np.ndarray) -> np.ndarray:
    """In the smallest type that loses nothing: pixels and embeddings then cost far less to write."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            if (values[:1].astype(dtype) == values[:1]).all() and (
                (small := values.astype(dtype)) == values
            ).all():
                return small
    return values
