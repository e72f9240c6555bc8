"""The tensors of a safetensors file: a JSON header, and then plain values.

Its makers' library maps a whole local file, and has no bfloat16 without PyTorch. So only the header is
parsed here, and the values are read like those of a .npy file.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from dr_dask.sources.arrays.lazy import LazyArray, Read, damaged
from dr_dask.sources.arrays.raw import RawArray
from dr_dask.store.location import Location

LONGEST_HEADER = 100_000_000
_TYPES = {"BOOL": "?", "BF16": "<u2", "C64": "<c8"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}"
    for kind in "uif"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}


@dataclass(frozen=True)
class Bfloat16Array(LazyArray):
    bits: RawArray
    """The upper halves of float32 numbers."""

    @contextmanager
    def reading(self) -> Iterator[Read]:
        with self.bits.reading() as read:
            yield lambda start, stop: (read(start, stop).astype(np.uint32) << 16).view(np.float32)


def tensors_in(location: Location) -> dict[str, LazyArray]:
    found: dict[str, LazyArray] = {}
    try:
        with location.open() as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, LONGEST_HEADER)))
        for name in header.keys() - {"__metadata__"}:
            shape, kind = tuple(header[name]["shape"]), header[name]["dtype"]
            start = 8 + length + header[name]["data_offsets"][0]
            array = RawArray(shape, np.dtype(_TYPES.get(kind, "V1")), location, start)
            found[name] = Bfloat16Array(shape, np.dtype(np.float32), array) if kind == "BF16" else array
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(location, error) from None
    return found
