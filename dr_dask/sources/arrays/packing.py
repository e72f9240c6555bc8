"""The CF conventions, by which xarray and netCDF store measurements as small integers."""

import base64
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Packing:
    dtype: np.dtype
    """Of the measurements."""
    stored: np.dtype
    unsigned: bool
    """netCDF-3 keeps unsigned integers as signed ones."""
    scale: float
    offset: float
    missing: tuple[float, ...]

    @classmethod
    def of(cls, attributes: Mapping[str, Any], stored: np.dtype) -> Self | None:
        """None where the stored numbers are the measurements."""
        if stored.kind not in "iuf":
            return None
        [scale], [offset] = (
            _numbers(attributes, "scale_factor") or [1],
            _numbers(attributes, "add_offset") or [0],
        )
        marks = _numbers(attributes, "_FillValue") + _numbers(attributes, "missing_value")
        missing = tuple(mark for mark in marks if not np.isnan(mark))
        unsigned = stored.kind == "i" and attributes.get("_Unsigned") in ("true", b"true")
        if (scale, offset) != (1, 0):
            return cls(np.dtype(np.float64), stored, unsigned, scale, offset, missing)
        return (
            cls(np.result_type(stored, np.float32), stored, unsigned, 1, 0, missing)
            if missing or unsigned
            else None
        )

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        """NaN where a value is missing."""
        values = (stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored).astype(
            self.dtype
        )
        values *= self.scale
        values += self.offset
        for mark in self.missing:
            values[stored == mark] = np.nan
        return values


def _numbers(attributes: Mapping[str, Any], name: str) -> list[float]:
    found = attributes.get(name)
    if isinstance(found, str) and found.endswith("="):  # how xarray writes a float for Zarr 3
        return list(struct.unpack("<d", base64.b64decode(found)))
    return (
        []
        if found is None
        else [float(n) if isinstance(n, str | bytes) else n for n in np.ravel(found).tolist()]
    )
