"""Real pictures, and copies of them made with Pillow."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

FASHION = Path("/usr/share/datasets/fashion-mnist")


def fashion(part="t10k"):
    if not FASHION.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    images, labels = (
        np.frombuffer(gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 28, 28), labels[8:].astype(int)


def stored(images, size=(32, 32), mode="L"):
    return np.stack([image.convert(mode).resize(size, Image.Resampling.BICUBIC) for image in images])


def resaved(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 95)))
    return Image.open(file)


def rescaled(image, rng):
    factor = rng.choice([0.75, 1.5])
    return image.resize((round(image.width * factor), round(image.height * factor)))


def mirrored(image, rng):
    return resaved(ImageOps.mirror(image), rng)


def lit(image, rng):
    change = rng.choice([ImageEnhance.Brightness, ImageEnhance.Contrast])
    return change(image).enhance(rng.choice([0.8, 1.2]))


def turned(image, rng):
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(3, 5), Image.Resampling.BILINEAR)


def turned_roughly(image, rng):
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(2, 5), Image.Resampling.NEAREST)


def cropped(image, rng):
    left, top, right, bottom = rng.choice([0, 0.05, 0.05], 4) * np.tile(image.size, 2)
    return image.crop((round(left), round(top), round(image.width - right), round(image.height - bottom)))


def shifted(image, rng):
    across, down = rng.choice([-0.05, 0.05]) * image.width, rng.uniform(-0.05, 0.05) * image.height
    return image.transform(
        image.size, Image.Transform.AFFINE, (1, 0, across, 0, 1, down), Image.Resampling.BILINEAR
    )


CHANGES = [resaved, rescaled, mirrored, lit, turned, turned_roughly, cropped, shifted]
