"""Small raster pictures: thumbnails, and what PCA makes of images."""

import io

import numpy as np
from PIL import Image

from dr_dask.report.findings import Model

LONGEST_SIDE = 88
"""Even as colour noise, all of a page's pictures then stay under its 5 MB, with room to spare."""
COMPONENTS = 11
ORIGINALS = 5
STEPS = (2, 5, 10, 25, 50, 100, 250)


def picture(values: np.ndarray, bounds: tuple[float, float] | None = None) -> Image.Image:
    """values (y, x, channel), with `bounds` as black and white: by default, their `levels`."""
    low, high = bounds or levels(values)
    pixels = np.clip((values.astype(np.float64) - low) * (255 / (high - low or 1)), 0, 255).round()
    image = Image.fromarray((pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]).astype(np.uint8))
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return image


def levels(values: np.ndarray) -> tuple[float, float]:
    return (0, 255) if values.dtype == np.uint8 else (float(values.min()), float(values.max()))


def png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def components(model: Model, shape: list[int], bounds: tuple[float, float]) -> list[Image.Image]:
    """The mean, then the leading components, each with zero as mid grey."""
    leading = [(component, np.abs(component).max()) for component in model.components[:COMPONENTS]]
    patterns = [picture(component.reshape(shape), (-peak, peak)) for component, peak in leading]
    return [picture(model.mean.reshape(shape), bounds), *patterns]


def steps(model: Model, recommended: int | None) -> list[int]:
    """The dimensions at which images are rebuilt."""
    available = len(model.components)
    return sorted({min(step, available) for step in STEPS} | {min(recommended or available, available)})


def reconstructions(
    model: Model, rows: np.ndarray, shape: list[int], dims: list[int]
) -> list[list[Image.Image]]:
    """For each of the first rows (row, feature): itself, then rebuilt from each number of components."""
    originals = rows[:ORIGINALS]
    scores = (originals - model.mean) @ model.components.T
    versions = np.stack(
        [originals, *(model.mean + scores[:, :k] @ model.components[:k] for k in dims)], axis=1
    )
    return [
        [picture(version.reshape(shape), levels(original)) for version in of_one]
        for original, of_one in zip(originals, versions, strict=True)
    ]


def sheet(grid: list[list[Image.Image]]) -> Image.Image:
    """Rows of equal pictures as one, with white between them."""
    width, height = (side + 2 for side in grid[0][0].size)
    whole = Image.new("RGB", (width * len(grid[0]), height * len(grid)), "white")
    for y, row in enumerate(grid):
        for x, image in enumerate(row):
            whole.paste(image, (x * width + 1, y * height + 1))
    return whole
