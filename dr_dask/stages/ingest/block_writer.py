"""Writing one block of the data group, on a worker."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dr_dask.sources import hashes
from dr_dask.sources.scaling import stored_rows
from dr_dask.store import arrays
from dr_dask.store.location import Location

CHUNKS_PER_BLOCK = 4


@dataclass(frozen=True)
class BlockWriter:
    """A data group under way. A block's chunk of `row_hash` is written last, and is its receipt."""

    location: Location
    rows: int
    features: int
    dtype: str
    normalize: bool
    thumbnail: tuple[int, ...] | None = None

    @property
    def chunk_rows(self) -> int:
        return arrays.chunk_rows(self.features, self.dtype)

    @property
    def block_rows(self) -> int:
        """Follows from the data's shape alone, so that any cluster can finish another's work."""
        return min(arrays.COLUMN_CHUNK, self.chunk_rows * (1 if self.thumbnail else CHUNKS_PER_BLOCK))

    @property
    def blocks(self) -> int:
        return math.ceil(self.rows / self.block_rows)

    def span(self, block: int) -> slice:
        return slice(block * self.block_rows, min((block + 1) * self.block_rows, self.rows))

    def create(self) -> None:
        # Every later stage reads the features, some many times, so they are not compressed.
        shape, chunks = (self.rows, self.features), (self.chunk_rows, self.features)
        arrays.create_array(self.location / "features", shape, chunks, self.dtype, ("row", "feature"), False)
        arrays.create_array(
            self.location / "row_hash", (self.rows,), (self.block_rows,), "u8", ("row",), False
        )
        if self.thumbnail:
            rows = min(256, self.block_rows)
            shape, chunks = (self.rows, *self.thumbnail), (rows, *self.thumbnail)  # type: ignore[assignment]
            arrays.create_array(
                self.location / "thumbnail", shape, chunks, "u1", ("row", "y", "x", "channel")
            )

    def mark(self, block: int) -> Location:
        return self.location / f"row_hash/c/{block}"

    def write(self, block: int, values: Mapping[str, np.ndarray]) -> None:
        """`values` has `features`, and for a model's rows `thumbnail` and `row_hash` too."""
        array, span, row_hash = (
            arrays.open_array(self.location / "features", write=True),
            self.span(block),
            [],
        )
        # Zarr copies anything but one whole chunk twice more.
        for start in range(0, span.stop - span.start, self.chunk_rows):
            chunk = stored_rows(
                values["features"][start : start + self.chunk_rows], self.dtype, self.normalize
            )
            array[span.start + start : span.start + start + len(chunk)] = chunk
            if "row_hash" not in values:
                row_hash.append(hashes.of_rows(chunk))
        stored = {"thumbnail": values["thumbnail"]} if self.thumbnail else {}
        stored["row_hash"] = np.concatenate(row_hash) if row_hash else values["row_hash"]
        for name, content in stored.items():
            arrays.open_array(self.location / name, write=True)[span] = content
