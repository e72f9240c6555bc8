"""Wide data: each model's task reads its few training rows itself."""

from functools import partial

import numpy as np

from dr_dask.core.reducers.wide import Rows
from dr_dask.stages.fit.rows import Folded, HeldOut, Supply
from dr_dask.store import arrays


def supplies(split: Folded, held_out: list[HeldOut], labelled: bool) -> dict[HeldOut, Supply]:
    return {fold: Supply(partial(_load, split, fold, labelled), []) for fold in held_out}


def _load(split: Folded, held_out: HeldOut, labelled: bool) -> tuple[Rows, float]:
    rows = np.flatnonzero(split.training(held_out, 0, split.dataset.rows))
    labels = split.labels_of(0, split.dataset.rows, labelled)[rows]
    return Rows(arrays.take(split.features, rows), labels, split.classes(labelled)), 0.0
