"""Which files hold arrays, and what each holds."""

from collections.abc import Iterator

from dr_dask.sources import hashes, names
from dr_dask.sources.arrays import raw
from dr_dask.sources.arrays.lazy import LazyArray
from dr_dask.sources.arrays.zarr_arrays import is_zarr, zarr_arrays
from dr_dask.store.location import Location


def is_array(location: Location) -> bool:
    if location.entry().is_folder:
        return is_zarr(location)
    if location.name.lower().endswith((".npz", ".npy")):
        return True
    return not names.is_archive(location.name) and raw.has_header(location)


def arrays_in(location: Location) -> dict[str, LazyArray]:
    """By name. The name of one that stands alone is empty."""
    if location.entry().is_folder:
        return zarr_arrays(location)
    if location.name.lower().endswith(".npz"):
        return raw.npz_arrays(location)
    return {"": raw.single_array(location)}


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
