"""Which packs outlast a run. The rows of images that are gone must not pile up."""

from collections import Counter
from functools import partial

import numpy as np

from dr_dask.progress import log
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.ledger import Ledger
from dr_dask.stages.ingest.manifest import Manifest
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for


def keep_packs(ctx: Context, ledger: Ledger, held: Counter[str], key: str) -> None:
    """Keeps each folder that holds wanted rows or, where those are under half of it, a copy of them alone.

    Nothing is removed here: the original goes with the last published run that used it.
    """
    for url, count in sum((Counter(dict(page.live)) for page in ledger.pages), Counter[str]()).items():
        folder = Location(url)
        if 2 * count >= held[url]:
            ctx.kept("packs", folder.name)
            continue
        log.info("ingest: keeping %s of %s earlier images", f"{count:,}", f"{held[url]:,}")
        name = name_for(folder.name, [page.shelved[0].checksum for page in ledger.pages])
        ledger.map("thin", partial(_copy, folder, ctx.kept("packs", f"{key}-{name[:16]}")))


def _copy(folder: Location, to: Location, manifest: Manifest) -> None:
    rows, fingerprints = manifest.rows, manifest.part.fingerprints()
    for number in np.unique(rows["pack"][rows["wanted"]]).tolist():
        if (pack := Location(manifest.packs[number])).parent == folder:
            own = fingerprints[rows["wanted"] & (rows["pack"] == number)]
            packs.copy_some(pack, own, manifest.part.bounds, to)
