"""Small image files, made in memory, for the tests of decoding."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from dr_dask.sources.images import PixelRecipe, Unreadable, decode


def scene(width=96, height=64):
    """A smooth RGB picture that changes under every mirror, turn and swap of channels."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    spot = np.exp(-((x - 0.3) ** 2 + (y - 0.25) ** 2) * 30)
    return Image.fromarray(np.uint8(255 * np.dstack([x * x, 0.6 * y + 0.4 * spot, 1 - 0.8 * x * y])))


def ramp(top, dtype, side=32):
    """Rises from 0 on the left to `top` on the right."""
    return np.tile(np.linspace(0, top, side), (side, 1)).astype(dtype)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def pixels(content, **recipe):
    return decode(content, PixelRecipe(**recipe)).pixels.squeeze()


def reason(content, **recipe):
    with pytest.raises(Unreadable) as caught:
        decode(content, PixelRecipe(**recipe))
    return caught.value.reason


def plainly(image, mode="L", size=(32, 32)):
    """The oracle: Pillow's convert and resize."""
    return np.asarray(image.convert(mode).resize(size, Image.Resampling.BICUBIC))


def gap(one, other):
    """The mean difference in levels."""
    assert np.shape(one) == np.shape(other)
    return np.abs(np.asarray(one, float) - other).mean()
