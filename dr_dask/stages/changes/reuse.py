"""Reduced rows that the published run has, and that this one need not project again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dr_dask.stages.changes.matching import Matching
from dr_dask.stages.checkpoints import spans
from dr_dask.store import arrays
from dr_dask.store.location import Location


@dataclass(frozen=True)
class Earlier:
    matching: Matching
    embedding: Location
    """Of the old rows, by the very model that is to reduce the new ones."""

    def reduced(self, rows: range, project: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """These new rows, of which only the fresh ones are read and projected."""
        new, source = self.matching.versions.new, self.matching.sources(np.arange(rows.start, rows.stop))
        kept = arrays.take(self.embedding, source[source >= 0])
        reduced = np.empty((len(rows), kept.shape[1]), kept.dtype)
        reduced[source >= 0], fresh = kept, np.flatnonzero(source < 0)
        for span in spans(len(fresh), new.chunk_rows):
            some = fresh[slice(*span)]
            reduced[some] = project(arrays.take(new.location / "features", rows.start + some))
        return reduced
