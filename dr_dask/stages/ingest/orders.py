"""Cutting the files that no pack has into orders, as they are quickest to read."""

import uuid
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain, count
from typing import NamedTuple

import numpy as np

from dr_dask.sources import sorting
from dr_dask.sources.files.reader import File
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.sources.sorting import Run, Span
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.decoder import save_order
from dr_dask.stages.ingest.ledger import Ledger
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.store.location import Location

ORDER_BYTES = 256 * 2**20
"""Of the files that make one pack, which is as much as a kill can lose."""


class Order(NamedTuple):
    location: Location
    stream: str
    """The url of the compressed stream in which it begins, if any."""


def write_orders(ctx: Context, ledger: Ledger, size: int, float_bytes: int, chosen: range) -> list[Order]:
    """For the `chosen` among the absent files. With `float_bytes`, the packs' pixels stand in for those."""
    ids, shelf = ledger.ids, ledger.ids.crew.shelf
    before = accumulate((page.counts[packs.ABSENT] for page in ledger.pages), initial=0)
    found = ledger.map("order", partial(_sorted, shelf, float_bytes, chosen), count(), before)
    runs = [run for own, _ in found for run in own]
    shares = [(span, own) for span in sorting.spans_of(one[1] for one in found) if (own := span.among(runs))]
    bounds, place = (
        shelf.put_one([part.bounds for part in ids.parts]),
        ctx.scratch("orders", uuid.uuid4().hex),
    )
    write = partial(_write, place, bounds, size)
    return list(chain.from_iterable(ids.crew.map("order", write, shares, ids.is_large)))


def _sorted(
    shelf: Shelf, float_bytes: int, chosen: range, manifest: Manifest, number: int, before: int
) -> tuple[list[Run], list[str]]:
    """The samples are of all the wanted files, so that a run that resumes cuts where the killed one did."""
    part, absent = manifest.part, manifest.having(packs.ABSENT)
    ranks = before + np.arange(len(absent))
    rows = absent[(ranks % chosen.step == 0) & (ranks < chosen.stop)]
    is_sample = np.fromiter(map(sorting.is_sample, part.ids()), bool) & manifest.rows["wanted"]
    both = np.concatenate([rows, np.flatnonzero(is_sample)])
    files = manifest.as_files(both, float_bytes) if float_bytes else part.files(both)
    marks = part.fingerprints()[rows].tolist()
    records = ((file.turn, mark, file, number) for mark, file in zip(marks, files, strict=False))
    return sorting.runs_of(shelf, records), [file.turn for file in files[len(rows) :]]


def _write(place: Location, bounds: Shelved, size: int, share: tuple[Span, list[Run]]) -> list[Order]:
    orders, ends = [], bounds.load()
    for some in _cut(share[0].merged(share[1]), size):
        own = [end for part in {part for _, _, part in some} for end in ends[part]]
        save_order(location := place / uuid.uuid4().hex, [one[:2] for one in some], (min(own), max(own)))
        orders.append(Order(location, first.url if (first := some[0][1]).is_sequential else ""))
    return orders


def _cut(records: list[sorting.Record], size: int) -> Iterator[list[tuple[int, File, int]]]:
    order: list[tuple[int, File, int]] = []
    held = 0
    for _, mark, fields, part in records:
        file = File(*fields)
        if order and (len(order) == size or held > ORDER_BYTES or _opens_stream(file, order[-1][1])):
            yield order
            order, held = [], 0
        order.append((mark, file, part))
        held += file.size
    yield from [order] if order else []


def _opens_stream(file: File, last: File) -> bool:
    return file.url != last.url and file.is_sequential
