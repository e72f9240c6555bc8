"""Each scored row's nearest neighbour with their distance in the stored features, and which are near-copies.

A reduction brings unlike rows together, so its distances cannot tell a copy from a stranger.
"""

import numpy as np

from dr_dask.report import likeness
from dr_dask.report.checks import Links
from dr_dask.report.findings import Sample
from dr_dask.report.notes import has_images
from dr_dask.stages.context import Context
from dr_dask.stages.inspect.distances import Space, measure
from dr_dask.stages.inspect.samples import pictures_of
from dr_dask.store import arrays
from dr_dask.study import Study

ROUND = 2**18
"""Rows measured at a time, which bounds what the driver holds."""
WORTH_A_LOOK = {"features": 0.15, "thumbnail": 0.6}
"""The share of the typical distance within which a copy lies. A model's features move more than pixels do."""


def true_links(ctx: Context, study: Study) -> Links:
    # A table's columns have unlike units, so there the scaled distance is the one that means something.
    if study.unreduced is not None and (study.job.scaling == "none" or not has_images(study)):
        return Links(study.queried, *study.unreduced)
    dataset, neighbor = study.dataset, _likeliest_neighbors(study)
    space, distance = Space(dataset.location / "features", dataset.row_bytes), np.empty(len(neighbor))
    for part in _rounds(len(neighbor)):
        pairs = np.column_stack([study.queried[part], neighbor[part]])
        distance[part] = measure(ctx, dataset.key, space, pairs)[:, 0]
    return Links(study.queried, neighbor, distance)


def near_copies(ctx: Context, study: Study, links: Links, sample: Sample) -> np.ndarray:
    """Which links join two copies of one picture. Rows that are not images have none."""
    near = np.zeros(len(links.row), bool)
    if not has_images(study):
        return near
    space = pictures_of(study.dataset)
    reach = WORTH_A_LOOK[space.array.name] * likeness.typical_distance(sample.features)
    close = np.flatnonzero(links.distance <= reach)
    if not len(close):
        return near
    typical, classmates = _typical_coarse_distance(space, sample), likeness.Classmates(study.label)
    for part in _rounds(len(close)):
        row, neighbor, distance = links.pick(close[part])
        found = measure(ctx, study.dataset.key, space, np.column_stack([row, neighbor, classmates.of(row)]))
        in_pixels = distance if space.array.name == "features" else 0.0
        near[close[part]] = likeness.is_near_copy(
            found, classmates.sizes[study.label[row]], typical, in_pixels
        )
    return near


def _likeliest_neighbors(study: Study) -> np.ndarray:
    """Those of the most faithful setting. LDA's are chosen to agree with the labels, so it comes last."""
    best = max(study.settings, key=lambda s: (s.method == "none", s.method != "lda", s.used_dims))
    rivals = [setting for setting in study.settings if setting.method == best.method]
    if study.job.scaling == "minmax":  # which makes the last dimensions noise
        best = max(rivals, key=lambda setting: setting.score.accuracy)
    return arrays.read(study.results / f"{best.method}/neighbor", (0, rivals.index(best)))[study.queried]


def _typical_coarse_distance(space: Space, sample: Sample) -> float:
    some = slice(likeness.TYPICAL_PAIRS + 1)
    if space.array.name == "thumbnail":
        return likeness.typical_distance(space.points(sample.row[some]))
    return likeness.typical_distance(likeness.coarse(sample.features[some].reshape(-1, *space.shape or ())))


def _rounds(length: int) -> list[slice]:
    return [slice(start, start + ROUND) for start in range(0, length, ROUND)]
