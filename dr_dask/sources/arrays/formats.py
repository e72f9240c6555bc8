"""Which files hold arrays, and what each holds."""

from collections.abc import Iterator

from dr_dask.sources import hashes, names
from dr_dask.sources.arrays import raw
from dr_dask.sources.arrays.hdf5 import hdf5_arrays
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.arrays.tensors import tensors_in
from dr_dask.sources.arrays.zarr_arrays import is_zarr, zarr_arrays
from dr_dask.store.location import Location

_HDF5_NAMES = (".h5", ".hdf5", ".hdf", ".he5", ".nc")
_HDF5 = b"\x89HDF"


def is_array_name(name: str) -> bool:
    return name.lower().endswith((".npy", ".npy.gz", ".npz", ".safetensors", ".zarr", *_HDF5_NAMES))


def is_array(location: Location) -> bool:
    if location.entry().is_folder:
        return is_zarr(location)
    if is_array_name(location.name):
        return True
    return not names.is_archive(location.name) and (raw.has_header(location) or _is_hdf5(location))


def arrays_in(location: Location) -> dict[str, LazyArray]:
    """By name. The name of one that stands alone is empty."""
    name = location.name.lower()
    if location.entry().is_folder:
        return zarr_arrays(location)
    if name.endswith(".npz"):
        return raw.npz_arrays(location)
    if name.endswith(".safetensors"):
        return tensors_in(location)
    if name.endswith(_HDF5_NAMES) or (not name.endswith(".npy") and _is_hdf5(location)):
        return hdf5_arrays(location)
    return {"": raw.single_array(location)}


def _is_hdf5(location: Location) -> bool:
    with location.open() as file:
        return file.read(len(_HDF5)) == _HDF5


def stamp_of(location: Location) -> str:
    """Changes when the file does, or any file in the folder."""
    return hashes.of_all(_stamps(location))


def _stamps(location: Location) -> Iterator[str]:
    entry = location.entry()
    if not entry.is_folder:
        yield f"{location} {entry.size} {entry.stamp}"
        return
    for child in sorted(location.entries()):
        below = location / child.name
        yield from _stamps(below) if child.is_folder else [f"{below} {child.size} {child.stamp}"]
