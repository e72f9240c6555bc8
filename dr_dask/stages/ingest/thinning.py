"""Which packs outlast a run. The rows of images that are gone must not pile up."""

import uuid
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from dr_dask.progress import log
from dr_dask.sources import hashes
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, save_arrays


def keep_packs(ctx: Context, manifest: Manifest, wanted: np.ndarray, key: str) -> None:
    """Keeps each folder that holds wanted rows or, where those are under half of it, a copy of them alone.

    Nothing is removed here: the original goes with the last published run that used it.
    """
    rows_in = np.zeros(len(manifest.packs), np.int64)
    np.add.at(rows_in, manifest.pack[wanted], 1)
    live = Counter[Location]()
    for number in np.flatnonzero(rows_in):
        live[manifest.packs[number].parent] += int(rows_in[number])
    for folder, count in live.items():
        if 2 * count >= manifest.held[folder]:
            ctx.kept("packs", folder.name)
            continue
        log.info("ingest: keeping %s of %s earlier images", f"{count:,}", f"{manifest.held[folder]:,}")
        inside = np.array([pack.parent == folder for pack in manifest.packs])
        rows = np.flatnonzero(wanted & inside[manifest.pack])
        copy = ctx.kept("packs", f"{key}-{hashes.of_arrays(manifest.fingerprint[rows])[:16]}")
        ctx.map("thin", partial(_copy, copy), _orders(ctx, manifest, rows))


def _orders(ctx: Context, manifest: Manifest, rows: np.ndarray) -> Iterator[tuple[Location, Location]]:
    """Each pack, and a file with the fingerprints of its rows among these."""
    rows, place = rows[np.argsort(manifest.pack[rows])], ctx.scratch("thin", uuid.uuid4().hex)
    for some in np.split(rows, np.flatnonzero(np.diff(manifest.pack[rows])) + 1):
        pack = manifest.packs[manifest.pack[some[0]]]
        save_arrays(place / pack.name, fingerprints=manifest.fingerprint[some])
        yield pack, place / pack.name


def _copy(folder: Location, order: tuple[Location, Location]) -> None:
    packs.copy_some(order[0], load_arrays(order[1])["fingerprints"], folder)
