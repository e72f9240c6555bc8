"""What decoding is asked for, and what it gives back."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

LONGEST_SIDE = 250_000
"""Resampling needs tables as long as a side, so a thin strip could exhaust memory within the pixel limit."""


class Unreadable(Exception):
    """An image is rejected. The same file always gives the same reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class PixelRecipe:
    size: tuple[int, int] = (32, 32)
    """(width, height)."""
    color: bool = False
    resize: str = "stretch"
    """As --resize; or, for models, "shrink": reduce in proportion until `size` is just covered."""
    max_pixels: int = 100_000_000
    range: tuple[float, float] | None = None
    """The user's --range, never the collection's own. It takes the place of DICOM windows."""
    bands: int | None = 3
    """The channels that `color` keeps. None where a stored recipe knows only grey and RGB, on one page."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        fields.setdefault("bands", None)
        return cls(**fields)

    def to_json(self) -> dict[str, Any]:
        return {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}

    @property
    def shape(self) -> tuple[int, int, int]:
        """(height, width, channels)."""
        return self.size[1], self.size[0], (self.bands or 3) if self.color else 1

    def too_large(self) -> Unreadable:
        return Unreadable(f"declares more than {self.max_pixels:,} pixels; raise --max-pixels to read it")

    def other_bands(self, count: int) -> Unreadable:
        return Unreadable(f"has {count} bands, not {self.shape[2]}; without --color, grey is their mean")

    def admit(self, width: int, height: int, samples: int = 1) -> None:
        """Checks the size that a header declares, before any pixel is decoded."""
        if width * height * max(samples, 4) > 4 * self.max_pixels:
            raise self.too_large()
        if not 0 < min(width, height) <= max(width, height) <= LONGEST_SIDE:
            raise Unreadable(f"declares {width}x{height} pixels; a side must be from 1 to {LONGEST_SIDE:,}")


class Decoded(NamedTuple):
    pixels: np.ndarray
    """(height, width, channels): uint8, or float32 for a deep image that awaits the job's range."""
    low: float | None = None
    high: float | None = None
    """A deep image's own extremes."""
    pages: int = 1
    dicom: bool = False
    patient: str | None = None
    """A digest that is equal for one patient's files."""
