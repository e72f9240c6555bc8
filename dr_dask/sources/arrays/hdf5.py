"""The data sets of an HDF5 file, which netCDF-4 files are too."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.errors import InputError
from dr_dask.sources.arrays.chunked import ChunkedArray, grid
from dr_dask.sources.arrays.lazy import LazyArray, damaged
from dr_dask.sources.arrays.packing import Packing
from dr_dask.sources.damage import is_damage
from dr_dask.store.location import Location


@dataclass(frozen=True)
class Hdf5Array(ChunkedArray):
    name: str = ""

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with _file(self.location) as file:
            array = file[self.name]
            if array.is_virtual or array.external:  # HDF5 reads a missing one as the fill value.
                raise InputError(
                    f"{self.name} in {self.location} keeps its values in other files. "
                    "Give those as a glob, or copy the values into one file."
                )
            yield array

    def stored_chunks(self) -> np.ndarray:
        stored = np.zeros(grid(self.shape, self.chunks), bool)

        def mark(chunk: Any) -> None:
            stored[tuple(np.floor_divide(chunk.chunk_offset, self.chunks))] = True

        with self.opened() as array:
            if array.chunks and array.id.get_num_chunks() < stored.size:
                array.id.chunk_iter(mark)
            else:
                stored[:] = array.id.get_storage_size() > 0
        return stored


def hdf5_arrays(location: Location) -> dict[str, LazyArray]:
    found: dict[str, LazyArray] = {}

    def describe(name: str, node: Any) -> None:
        if getattr(node, "shape", None):
            packing, chunks = Packing.of(node.attrs, node.dtype), node.chunks or (1, *node.shape[1:])
            dtype = packing.dtype if packing else np.dtype(node.dtype.str)
            found[name] = Hdf5Array(node.shape, dtype, location, chunks, packing, name)

    with _file(location) as file:
        file.visititems(describe)
    return found


@contextmanager
def _file(location: Location) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise InputError(
            "HDF5 files need the `hdf5` extra, here and on every worker.\n"
            'In the dr-dask folder, run: pip install ".[hdf5]"'
        ) from None
    with location.open() as stream:
        try:
            with h5py.File(stream, "r") as file:
                yield file
        except OSError as error:
            if not is_damage(error):
                raise
            raise damaged(location, error) from None
