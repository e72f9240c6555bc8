"""What a Python caller gives in place of files: arrays, tensors, DataFrames and PIL images."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from PIL import Image

from dr_dask.errors import InputError
from dr_dask.sources import names
from dr_dask.sources.arrays.items import ArrayRows, Shard
from dr_dask.sources.arrays.lazy import HeldArray, LazyArray
from dr_dask.sources.arrays.packing import Packing
from dr_dask.sources.arrays.zarr_arrays import packing_of
from dr_dask.sources.images import axes, upright_array

SMALLEST_SIDE, THINNEST = 16, 3
"""Of a matrix of 8 or 16 bits that is taken for one grey picture, where it cannot be rows."""


def given_rows(data: Any, stored: dict[str, Any] | None) -> ArrayRows:
    """With a `stored` recipe, one row or one picture may stand alone."""
    if hasattr(data, "iloc") and (data.ndim == 2 or stored):
        return _frame_rows(data if data.ndim == 2 else data.to_frame().T.infer_objects(), stored or {})
    data = [data] if isinstance(data, Image.Image) else data
    if (
        isinstance(data, list | tuple)
        and data
        and (isinstance(data[0], Image.Image) or hasattr(data[0], "shape"))
    ):
        return _listed_rows(data, stored)
    values = as_array(data)
    as_packed = stored and stored["kind"] == "array" and not stored.get("unpacked")
    if isinstance(values, zarr.Array) and not as_packed and (packing := packing_of(values)):
        values = _Unpacked(values, packing)
    if stored and _is_one(values.shape, np.dtype(values.dtype), stored):
        values = np.asarray(values[...])[None]
    return ArrayRows([Shard(held(values))])


def held(values: Any) -> HeldArray:
    return HeldArray(tuple(values.shape), np.dtype(values.dtype), values)


def as_array(values: Any) -> Any:
    """A NumPy array, or one that is sliced like it and need not fit in memory."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        narrow = values.is_floating_point() and values.element_size() < 4  # NumPy lacks most of these types
        return (values.float() if narrow else values).numpy()
    if hasattr(values, "dims") and hasattr(values, "coords"):  # xarray
        values = values.data
    if hasattr(values, "compute_chunk_sizes") and any(map(math.isnan, values.shape)):
        return values.copy().compute_chunk_sizes()
    if hasattr(values, "isna") and values.isna().any(axis=None):
        return values.to_numpy(object, na_value=None)
    try:
        return values if hasattr(values, "chunks") and hasattr(values, "shape") else np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows do not form an array ({error}). Give them one shape.") from None


def takes_pictures(stored: dict[str, Any]) -> bool:
    """Whether pictures of any size can be made into rows like the stored ones."""
    shape = stored["image_shape"]
    return "pixels" in stored or bool(shape and shape[2] in (1, 3) and stored.get("dtype") == "uint8")


def _is_one(shape: tuple[int, ...], dtype: np.dtype, stored: dict[str, Any]) -> bool:
    """Whether an array is one row or picture, and not a stack of them."""
    own = [side for side in stored.get("row_shape") or stored["image_shape"] or () if side > 1]
    if len(shape) == 1 or (len(own) > 1 and shape[:1] != (1,) and [n for n in shape if n > 1] == own):
        return True
    if "pixels" not in stored or list(shape[1:]) in ([stored["features"]], own):
        return False
    if len(shape) == 2:
        return dtype in ("u1", "u2") and max(SMALLEST_SIDE, max(shape) / THINNEST) <= min(shape)
    channels = stored["image_shape"][2] if stored["image_shape"] else 3
    return len(shape) == 3 and (shape[2] <= 4 or (channels > 1 and channels in (shape[0], shape[2])))


def _listed_rows(items: list[Any] | tuple[Any, ...], stored: dict[str, Any] | None) -> ArrayRows:
    arrays = [upright_array(item) if isinstance(item, Image.Image) else as_array(item) for item in items]
    alike = len({(array.shape, array.dtype) for array in arrays}) == 1
    like_files = stored and takes_pictures(stored) and isinstance(items[0], Image.Image)
    if (alike and not like_files) or not all(axes.is_picture(array.shape) for array in arrays):
        values = as_array(arrays)
        return ArrayRows([Shard(held(values[None] if stored and values.ndim == 1 else values))])
    pictures = _Ragged([axes.channels_last(np.asarray(array)) for array in arrays])
    return ArrayRows([Shard(HeldArray((len(arrays), pictures.width), np.dtype("u1"), pictures))], ragged=True)


class _Unpacked:
    """A Zarr array, sliced as the measurements that its attributes describe."""

    def __init__(self, array: zarr.Array, packing: Packing) -> None:
        self._array, self._packing = array, packing
        self.shape, self.chunks, self.dtype = array.shape, array.chunks, packing.dtype

    def __getitem__(self, selection: Any) -> np.ndarray:
        return self._packing.unpack(np.asarray(self._array[selection]))


@dataclass
class _Ragged:
    """Pictures of several sizes, sliced as the rows of `ArrayRows.ragged`."""

    pictures: list[np.ndarray]

    def __post_init__(self) -> None:
        self.width = max(picture.nbytes for picture in self.pictures) + 128  # the header of a .npy file

    def __getitem__(self, selection: slice | tuple[slice, ...]) -> np.ndarray:
        span = selection[0] if isinstance(selection, tuple) else selection
        rows = np.zeros((len(self.pictures[span]), self.width), np.uint8)
        for row, picture in zip(rows, self.pictures[span], strict=True):
            np.save(file := io.BytesIO(), picture, allow_pickle=False)
            row[: file.tell()] = np.frombuffer(file.getbuffer(), np.uint8)
        return rows


def _frame_rows(frame: Any, stored: dict[str, Any]) -> ArrayRows:
    titles = list(frame.columns)
    named = all(isinstance(title, str) for title in titles)
    if named and (needed := _stored_titles(stored)) and titles != needed:
        frame, titles = frame.iloc[:, _places(titles, needed)], needed
    if others := [str(title) for title, kind in frame.dtypes.items() if kind.kind not in "biuf"]:
        raise InputError(
            f"Every column of a DataFrame is a feature, and {names.examples(others)} do not hold numbers. "
            "Drop them, or make one the index, which gives the ids. Give labels as labels=."
        )
    plain = all(isinstance(kind, np.dtype) and kind.kind != "b" for kind in frame.dtypes)
    values = frame.to_numpy() if plain else frame.to_numpy(np.float64, na_value=np.nan)
    index = frame.index
    ids = index.map(lambda key: "/".join(map(str, key))) if index.nlevels > 1 else index
    numbered = index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))
    columns: dict[str, LazyArray] = {} if numbered else {"id": held(ids.to_numpy(object))}
    return ArrayRows(
        [Shard(held(values), "The DataFrame", "", columns)], None, {"columns": titles} if named else {}
    )


def _stored_titles(stored: dict[str, Any]) -> list[str] | None:
    if not stored.get("table", {}).get("named"):
        return stored.get("columns")
    from dr_dask.sources.tables import TableLayout

    return TableLayout.from_json(stored["table"]).feature_names


def _places(titles: list[str], needed: list[str]) -> list[int]:
    """Where each needed column is. Those that share a name are told apart by their order."""
    from dr_dask.sources.tables.headings import key

    own: dict[str, list[int]] = {}
    for place, title in enumerate(titles):
        own.setdefault(key(title), []).append(place)
    places = [own[key(title)].pop(0) if own.get(key(title)) else -1 for title in needed]
    if absent := [title for title, place in zip(needed, places, strict=True) if place < 0]:
        raise InputError(
            f"The stored model needs columns that this DataFrame lacks: {names.examples(absent)}. "
            "Add them, or save the table and give its path."
        )
    return places
