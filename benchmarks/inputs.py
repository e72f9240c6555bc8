"""Inputs of any size, made from Fashion-MNIST (Debian's dataset-fashion-mnist) or from a seed."""

import gzip
import io
import os
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import WORK

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
SHIFTS = sorted(((y, x) for y in range(-3, 4) for x in range(-3, 4)), key=lambda s: s[0] ** 2 + s[1] ** 2)


def _idx(kind, header):
    parts = [
        gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes()) for part in ("train", "t10k")
    ]
    return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])


@cache
def fashion():
    """All 70,000 images at 32x32, and their labels."""
    raw = _idx("images-idx3", 16).reshape(-1, 28, 28)
    images = [np.asarray(Image.fromarray(image).resize((32, 32), Image.Resampling.BICUBIC)) for image in raw]
    return np.stack(images), _idx("labels-idx1", 8)


def _varied(copy):
    """Copy 0 is the original, odd copies are mirrored, and later copies are shifted further."""
    images = fashion()[0][:, :, ::-1] if copy % 2 else fashion()[0]
    y, x = SHIFTS[copy // 2]
    return np.pad(images, ((0, 0), (3, 3), (3, 3)))[:, 3 + y : 35 + y, 3 + x : 35 + x]


def _stored(name, rows, make_block):
    """Paths of `rows` images and of their labels, as .npy files that are written once."""
    WORK.mkdir(parents=True, exist_ok=True)
    images, labels = WORK / f"{name}-{rows}.npy", WORK / f"{name}-{rows}-labels.npy"
    if not labels.exists():
        array = np.lib.format.open_memmap(images, "w+", np.uint8, (rows, 32, 32))
        for copy, start in enumerate(range(0, rows, 70_000)):
            array[start : start + 70_000] = make_block(copy)[: rows - start]
        array.flush()
        np.save(labels, np.resize(fashion()[1], rows))
    return images, labels


def clothes(rows):
    return _stored("clothes", rows, _varied)


def noise(rows):
    return _stored("noise", rows, lambda copy: np.random.default_rng(copy).integers(0, 256, (70_000, 32, 32)))


def embeddings(rows, features=384):
    """Paths of unit vectors that prune badly, as a self-supervised model's do, and of their 100 classes."""
    WORK.mkdir(parents=True, exist_ok=True)
    vectors, labels = WORK / f"embeddings-{rows}x{features}.npy", WORK / f"embeddings-{rows}-labels.npy"
    if not vectors.exists():
        random = np.random.default_rng(0)
        label = random.integers(100, size=rows)
        points = 0.6 * random.normal(size=(100, features))[label] + random.normal(size=(rows, features))
        turn = np.linalg.qr(random.normal(size=(features, features)))[0]
        points = (points * np.arange(1, features + 1) ** -0.25) @ turn
        np.save(labels, label)
        np.save(vectors, (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32))
    return vectors, labels


def narrow(rows, features=16, classes=10, step=2**20):
    """Paths of float32 rows around the centres of a few classes, and of their labels."""
    WORK.mkdir(parents=True, exist_ok=True)
    vectors, labels = WORK / f"narrow-{rows}.npy", WORK / f"narrow-{rows}-labels.npy"
    if not labels.exists():
        random = np.random.default_rng(0)
        label, centres = random.integers(classes, size=rows), random.normal(size=(classes, features))
        array = np.lib.format.open_memmap(vectors, "w+", np.float32, (rows, features))
        for start in range(0, rows, step):
            own = centres[label[start : start + step]]
            array[start : start + step] = own + random.standard_normal(own.shape, np.float32)
        array.flush()
        np.save(labels, label)
    return vectors, labels


def specks(files, classes=100):
    """A folder of class folders, with BMP files of 8x8 random pixels."""
    folder, done = WORK / f"specks-{files}", WORK / f"specks-{files}.done"
    if not done.exists():
        Image.new("L", (8, 8)).save(empty := io.BytesIO(), "BMP")
        header, random = empty.getvalue()[:-64], np.random.default_rng(0)
        for label in range(classes):
            (own := folder / f"class-{label}").mkdir(parents=True, exist_ok=True)
            for number in range(label, files, classes):
                (own / f"{number:08d}.bmp").write_bytes(header + random.bytes(64))
        done.touch()
    return folder
