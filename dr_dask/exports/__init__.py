"""The delivered model as a file for other programs, written by those programs' own libraries."""

from importlib import import_module
from typing import Any

from dr_dask.errors import InputError
from dr_dask.exports.steps import MARK, Steps, takes_float32
from dr_dask.pipeline.saved import SavedModel
from dr_dask.store.location import Location

EXTENSIONS = ("npz", "onnx", "faiss")
"""Each has a module here, with a `write`."""
MARKED_BYTES = 4096


def export(saved: SavedModel, file: Location) -> str:
    kind = file.name.rpartition(".")[2].lower()
    if kind not in EXTENSIONS:
        raise InputError(f"Cannot tell the format of {file.name}. End its name with .npz, .onnx or .faiss.")
    if file.exists() and not _is_ours(file):
        raise InputError(f"{file} exists, and is not a model that dr-dask wrote. Give another name.")
    if kind == "faiss" and (saved.setting["precision"] == "float64" or not takes_float32(saved)):
        raise InputError(
            "A .faiss file holds float32, in which these rows would not keep their neighbours. "
            "Export .onnx or .npz, which take float64."
        )
    try:
        writer: Any = import_module(f"{__name__}.to_{kind}")
    except ImportError as error:
        raise InputError(
            f'A .{kind} file needs {error.name}. Install it with pip install ".[{kind}]".'
        ) from None
    with file.writer() as stream:
        writer.write(Steps.of(saved), saved, stream)
    return file.url


def _is_ours(file: Location) -> bool:
    if (entry := file.entry()).is_folder:
        return False
    with file.open() as stream:
        head = stream.read(MARKED_BYTES)
        stream.seek(max(0, entry.size - MARKED_BYTES))
        return not head or MARK.encode() in head + stream.read()
