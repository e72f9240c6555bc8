"""Each scored row's nearest neighbour, with their distance in the stored features.

A reduction brings unlike rows together, so its distances cannot tell a copy from a stranger.
"""

import hashlib
from functools import partial

import numpy as np

from dr_dask.report.checks import Links
from dr_dask.report.notes import has_images
from dr_dask.stages.context import Context
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_arrays, name_for, save_arrays
from dr_dask.store.schema import Dataset
from dr_dask.study import Study

LONGEST_RANGE = 2**20


def true_links(ctx: Context, study: Study) -> Links:
    # A table's columns have unlike units, so there the scaled distance is the one that means something.
    if study.unreduced is not None and (study.job.scaling == "none" or not has_images(study)):
        return Links(study.queried, *study.unreduced)
    stored, position = _most_faithful(study)
    neighbor = arrays.read(stored, (0, position))[study.queried]
    key = name_for(study.dataset.key, *(hashlib.sha1(rows).hexdigest() for rows in (study.queried, neighbor)))
    receipt = ctx.kept("distances", key) / "distances.npz"
    if not receipt.exists():
        measure = partial(_measure, study.dataset, stored, position)
        save_arrays(receipt, distance=np.concatenate(ctx.map("inspect", measure, _ranges(ctx, study))))
    return Links(study.queried, neighbor, load_arrays(receipt)["distance"])


def _most_faithful(study: Study) -> tuple[Location, int]:
    """Where the neighbours likeliest to be the true ones are. LDA's are chosen to agree with the labels."""
    best = max(study.settings, key=lambda s: (s.method == "none", s.method != "lda", s.used_dims))
    rivals = [setting for setting in study.settings if setting.method == best.method]
    if study.job.scaling == "minmax":  # which makes the last dimensions noise
        best = max(rivals, key=lambda setting: setting.score.accuracy)
    return study.results / f"{best.method}/neighbor", rivals.index(best)


def _ranges(ctx: Context, study: Study) -> list[tuple[int, int]]:
    resources, dataset = ctx.pool.resources, study.dataset
    fitting = resources.task_bytes // (4 * dataset.row_bytes + 128)
    step = max(1, min(fitting, LONGEST_RANGE, -(-dataset.rows // resources.slots)))
    return [(block * step, (block + 1) * step) for block in np.unique(study.queried // step).tolist()]


def _measure(dataset: Dataset, stored: Location, position: int, rows: tuple[int, int]) -> np.ndarray:
    neighbor = arrays.read(stored, (0, position, slice(*rows)))
    queried = np.flatnonzero(neighbor >= 0)
    both = arrays.take(dataset.location / "features", np.concatenate([rows[0] + queried, neighbor[queried]]))
    batches = 1 + both.size // 2**18
    pairs = zip(*(np.array_split(half, batches) for half in np.split(both, 2)), strict=True)
    return np.concatenate([np.linalg.norm(one.astype(np.float64) - other, axis=1) for one, other in pairs])
