"""What is done to reduced coordinates before they are compared and stored: scaling, metric and precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dr_dask.core.ranges import Ranges
from dr_dask.core.reducers.base import no_unit
from dr_dask.errors import InputError

BITS = {"float32": 32, "float16": 16, "int8": 8, "binary": 1}
QUANTIZED = ("int8", "binary")
"""The precisions that are fitted to the training rows."""
ROUNDING_SAMPLE = 1024
CACHED_VALUES = 2**15
MIDDLE = 128
"""int8 codes are searched as unsigned bytes, which the kernel multiplies exactly."""


def row_bytes(dims: int, precision: str) -> int:
    return (dims * BITS[precision] + 7) // 8


@dataclass(frozen=True, eq=False)
class Coding:
    """Every method takes the leading coordinates, (row, dims), and works for any number of them."""

    unit: Callable[[int], float] = no_unit
    scale: np.ndarray | None = None
    """What each coordinate is divided by."""
    cosine: bool = False
    precision: str = "float32"
    ranges: Ranges | None = None
    """Of the training rows' `coordinates`, for a quantized precision."""

    @property
    def is_plain(self) -> bool:
        """Whether the points are the reduced coordinates themselves."""
        return self.scale is None and not self.cosine and self.precision == "float32"

    def divisor(self, dims: int) -> float:
        return self.unit(dims) if self.scale is None and not self.cosine else 1.0

    def coordinates(self, reduced: np.ndarray) -> np.ndarray:
        """Scaled, and under the cosine metric of unit length."""
        scaled = reduced if self.scale is None else reduced / self.scale[: reduced.shape[1]]
        return unit_length(scaled) if self.cosine else scaled

    def points(self, reduced: np.ndarray) -> np.ndarray:
        """Rows whose Euclidean distances give the order of the neighbours."""
        step = 1 + CACHED_VALUES // reduced.shape[1]
        if self.is_plain or len(reduced) <= step:
            return self._points(reduced)
        points = np.empty(reduced.shape, self._points(reduced[:1]).dtype)
        for start in range(0, len(reduced), step):
            points[start : start + step] = self._points(reduced[start : start + step])
        return points

    def _points(self, reduced: np.ndarray) -> np.ndarray:
        values, dims = self.coordinates(reduced), reduced.shape[1]
        if self.precision == "float16":
            return _halved(values / self.divisor(dims)).astype(np.float32)
        if self.precision == "int8":
            steps = np.rint((values - self.centre(dims)) / self.step(dims))
            return (steps + MIDDLE).clip(0, 255).astype(np.uint8)
        if self.precision == "binary":
            return (values > self.centre(dims)).view(np.uint8)
        return values

    def stored(self, reduced: np.ndarray, wide: bool = False) -> np.ndarray:
        """The rows as they are delivered. `wide` keeps float64 where float32 would merge them."""
        points = self.points(reduced)
        if self.precision == "int8":
            return (points ^ MIDDLE).view(np.int8)
        if self.precision == "binary":
            return np.packbits(points, axis=1)
        if self.precision == "float16":
            return points.astype(np.float16)
        values = points / self.divisor(points.shape[1])
        return values.astype(np.float64) if wide else in_float32(values)

    def restored(self, stored: np.ndarray, dims: int) -> np.ndarray:
        """The points of delivered rows. Those in float32 have lost some digits, and cannot give theirs."""
        if self.precision == "binary":
            return np.unpackbits(stored, axis=1, count=dims)
        return stored.view(np.uint8) ^ MIDDLE if self.precision == "int8" else stored.astype(np.float32)

    def distances(self, between_points: np.ndarray, dims: int) -> np.ndarray:
        """In the delivered rows' units; one less the cosine under that metric; else bits that differ."""
        if self.precision == "binary":
            return np.rint(between_points**2) * (2 / dims if self.cosine else 1)
        if self.precision == "int8":
            between_points = between_points * self.step(dims)
        if self.cosine:
            return between_points**2 / 2
        return between_points if self.precision == "float16" else between_points / self.divisor(dims)

    def centre(self, dims: int) -> np.ndarray:
        """What code 0 stands for, or the threshold of each bit."""
        assert self.ranges
        if self.precision == "binary":
            return self.ranges.mean[:dims]
        return (self.ranges.low[:dims] + self.ranges.high[:dims]) / 2

    def step(self, dims: int) -> float:
        """One for all coordinates, so that distances between the codes are those between the rows."""
        assert self.ranges
        return float(np.max(self.ranges.high[:dims] - self.ranges.low[:dims])) / 254 or 1.0

    def nested(self, lengths: Sequence[int]) -> list[list[int]]:
        """Rising lengths, in runs within which the points of one are a prefix of the next one's."""
        varying = {"float16": self.divisor, "int8": self.step}.get(self.precision, no_unit)
        return [list(run) for _, run in groupby(lengths, None if self.cosine else varying)]


def unit_length(rows: np.ndarray) -> np.ndarray:
    """In float64, for values of any size. A row of zeros stays as it is."""
    rows = rows.astype(np.float64, order="C")
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.add.reduce(rows * rows, axis=1, keepdims=True))
    if len(odd := np.flatnonzero((lengths < 1e-100) | (lengths > 1e100))):
        rows[odd] = np.ldexp(rows[odd], -np.frexp(np.abs(rows[odd]).max(axis=1, keepdims=True))[1])
        lengths[odd] = np.sqrt(np.add.reduce(np.square(rows[odd]), axis=1, keepdims=True))
    return np.divide(rows, np.where(lengths > 0, lengths, 1), out=rows)


def _halved(values: np.ndarray) -> np.ndarray:
    if (largest := np.abs(values).max(initial=0)) > np.finfo(np.float16).max:
        raise InputError(
            f"--precision float16 holds values up to 65,504, and a reduced row has {largest:.3g}. "
            "Use another precision, --scaling or --metric cosine."
        )
    return values.astype(np.float16)


def in_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def rounding_keeps(sample: np.ndarray, rounded: np.ndarray, rows: int) -> bool:
    """Whether rounding moves reduced rows far less than they lie apart, by a sample of `rows` of them."""
    points, first = np.unique(sample.astype(np.float64), axis=0, return_index=True)
    moved = rounded[first] - points
    if len(points) < 2 or not np.isfinite(moved).all():
        return bool(np.isfinite(moved).all())
    centred = points - points[len(points) // 2]
    size = np.abs(centred).max()
    centred, moved = centred / size, moved / size
    squares = np.einsum("ij,ij->i", centred, centred)
    apart = squares + squares[:, None] - 2 * centred @ centred.T
    np.fill_diagonal(apart, np.inf)
    # All the rows lie closer together than the sample does.
    margin = 64 * min(rows / len(sample), 16)
    return bool(np.mean(apart.min(axis=1) < margin**2 * np.einsum("ij,ij->i", moved, moved)) <= 0.05)
