"""Small raster pictures: thumbnails, and what PCA makes of images."""

import base64
import io

import numpy as np
from PIL import Image

from dr_dask.findings import Patterns

LONGEST_SIDE = 128
MOST_BYTES = 6500
"""For one picture. A page's pictures then stay under its 5 MB, even if all are colour noise."""
QUALITIES = (80, 50, 20, 5)


def picture(values: np.ndarray, bounds: tuple[float, float] | None = None) -> Image.Image:
    """values (y, x, channel), with `bounds` as black and white: by default, their `levels`."""
    low, high = bounds or levels(values)
    shown = (values[..., :-1] if _has_alpha(values) else values).astype(np.float64)
    if shown.shape[2] != 3 or not np.ptp(shown, axis=2).any():
        shown = shown.mean(axis=2)
    image = Image.fromarray(np.clip((shown - low) / (high - low or 1) * 255, 0, 255).round().astype(np.uint8))
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return image


def _has_alpha(values: np.ndarray) -> bool:
    """In other types, a second or fourth channel is a band like the others."""
    return values.dtype == np.uint8 and values.shape[-1] in (2, 4)


def levels(values: np.ndarray) -> tuple[float, float]:
    return (0, 255) if values.dtype == np.uint8 else (float(values.min()), float(values.max()))


def encoded(image: Image.Image, kind: str, quality: int = 0) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, compress_level=3, quality=quality)
    return buffer.getvalue()


def uri(image: Image.Image | np.ndarray) -> str:
    """Lossless where that is small, and else the best JPEG that is."""
    image = picture(image) if isinstance(image, np.ndarray) else image
    kind, content = "png", encoded(image, "PNG")
    for quality in QUALITIES:
        if len(content) > MOST_BYTES:
            kind, content = "jpeg", encoded(image, "JPEG", quality)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def components(patterns: Patterns) -> list[Image.Image]:
    """The mean, then the leading components, each with zero as mid grey."""
    leading = [(one, float(np.abs(one).max())) for one in _without_alpha(patterns, patterns.components)]
    mean = picture(_without_alpha(patterns, patterns.mean), levels(patterns.originals))
    return [mean, *(picture(component, (-peak, peak)) for component, peak in leading)]


def reconstructions(patterns: Patterns) -> list[list[Image.Image]]:
    """For each original: itself, then rebuilt from each number of components."""
    return [
        [picture(original), *(picture(version, levels(original)) for version in versions)]
        for original, versions in zip(
            patterns.originals, _without_alpha(patterns, patterns.rebuilt), strict=True
        )
    ]


def _without_alpha(patterns: Patterns, values: np.ndarray) -> np.ndarray:
    return values[..., :-1] if _has_alpha(patterns.originals) else values


def sheet(grid: list[list[Image.Image]]) -> Image.Image:
    """Rows of equal pictures as one, with white between them."""
    width, height = (side + 2 for side in grid[0][0].size)
    whole = Image.new("RGB", (width * len(grid[0]), height * len(grid)), "white")
    for y, row in enumerate(grid):
        for x, image in enumerate(row):
            whole.paste(image, (x * width + 1, y * height + 1))
    return whole
