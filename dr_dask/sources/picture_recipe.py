"""How a picture becomes a row: as pixels, or through a pretrained model."""

import statistics
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Any, NamedTuple, Self

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import images, pretrained
from dr_dask.sources.arrays.given import takes_pictures
from dr_dask.sources.arrays.items import ArrayRows
from dr_dask.sources.files.reader import Unread, files_at
from dr_dask.sources.images import Decoded, PixelRecipe, Unreadable, axes
from dr_dask.sources.pretrained import ModelRecipe
from dr_dask.store.receipts import name_for

THUMBNAIL_SIDE = 64
PROBES = 3
"""Files whose bands are counted."""
_DECODERS = ("dr-dask", "pillow", "simplejpeg", "imagecodecs", "tifffile")


class PictureRow(NamedTuple):
    row: bytes
    """One record of `PictureRecipe.record`; for a deep image that awaits the range, its float32 pixels."""
    decoded: Decoded
    awaits_range: bool = False


@dataclass(frozen=True)
class PictureRecipe:
    pixels: PixelRecipe
    """With a model, this gives the thumbnails' size."""
    model: ModelRecipe | None = None
    span: tuple[float, float] | None = None
    """Black and white for deep images, once it is known."""

    @classmethod
    def for_source(cls, job: Job, stored: dict[str, Any] | None, items: Any) -> Self:
        """`items` is a catalog of files, or stands in for one."""
        if stored:
            return cls.from_stored(stored, job)
        pixels = PixelRecipe(job.size or PixelRecipe.size, job.color, job.resize, job.max_pixels, job.range)
        if job.features == "pixels":
            return cls(replace(pixels, bands=_bands(items, pixels)) if job.color else pixels, None, job.range)
        shrink = max(1, max(pixels.size) / THUMBNAIL_SIDE)
        width, height = (max(1, round(side / shrink)) for side in pixels.size)
        return cls(
            replace(pixels, size=(width, height), color=True), pretrained.resolve(job.features), job.range
        )

    @classmethod
    def from_stored(cls, stored: dict[str, Any], job: Job) -> Self:
        if "pixels" in stored:
            pixels = PixelRecipe.from_json(stored["pixels"])
        elif takes_pictures(stored):
            height, width, channels = stored["image_shape"]
            pixels = PixelRecipe((width, height), channels == 3, job.resize)
        else:
            raise InputError(
                f"The stored model was not fitted on 8-bit images, so it cannot take image files. "
                f"Give the new rows as {'a table' if stored['kind'] == 'table' else 'an array'} like its own."
            )
        if "max_pixels" in job.model_fields_set:
            pixels = replace(pixels, max_pixels=job.max_pixels)
        model = ModelRecipe.from_json(stored["model"]) if stored.get("model") else None
        span = stored.get("range") or job.range
        return cls(pixels, model, (span[0], span[1]) if span else None)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "model" if self.model else "pixels",
            "image_shape": None if self.model else list(self.pixels.shape),
            "pixels": self.pixels.to_json(),
            "model": self.model and self.model.to_json(),
            "range": self.span and list(self.span),
        }

    def key(self) -> str:
        """Rows made under equal keys may be mixed."""
        return name_for(
            self.pixels.to_json(),
            self.model and [self.model.digest, self.model.mean_of_patches],
            self.span,
            decoder_versions(),
        )

    @cached_property
    def record(self) -> np.dtype:
        if not self.model:
            return np.dtype([("features", "u1", (int(np.prod(self.pixels.shape)),))])
        vector = ("features", "<f4", (self.model.features,))
        return np.dtype([vector, ("thumbnail", "u1", self.pixels.shape), ("row_hash", "<u8")])

    def make(self, contents: Iterable[bytes | np.ndarray]) -> Iterator[PictureRow | Unreadable]:
        """One result for each file's content or image array, in order."""
        if not self.model:
            return map(self._pixels, contents)
        return map(self._embedded, pretrained.embed(contents, self.model, self.pixels, self.span))

    def level(self, contents: Iterable[bytes]) -> Iterator[PictureRow | Unreadable]:
        """Like `make`, for the float32 pixels that were awaiting the range."""
        return (self._levelled(Decoded(np.frombuffer(content, "<f4"))) for content in contents)

    def _pixels(self, content: bytes | np.ndarray) -> PictureRow | Unreadable:
        try:
            if isinstance(content, np.ndarray):
                decoded = images.from_array(content, self.pixels)
            else:
                decoded = images.decode(content, self.pixels)
        except Unreadable as reject:
            return Unreadable(reject.reason)  # without the traceback, which holds the picture
        if decoded.low is None:
            return PictureRow(decoded.pixels.tobytes(), decoded)
        if self.span is None:
            return PictureRow(decoded.pixels.astype("<f4").tobytes(), decoded, awaits_range=True)
        return self._levelled(decoded)

    def _levelled(self, decoded: Decoded) -> PictureRow | Unreadable:
        assert self.span
        try:
            return PictureRow(images.to_bytes(decoded.pixels, *self.span).tobytes(), decoded)
        except Unreadable as reject:
            return Unreadable(reject.reason)

    def _embedded(self, result: pretrained.Embedded | Unreadable) -> PictureRow | Unreadable:
        if isinstance(result, Unreadable):
            return result
        if result.vector is None:
            return PictureRow(b"", result.decoded, awaits_range=True)
        row = np.array([(result.vector, result.decoded.pixels, result.input_hash)], self.record)
        return PictureRow(row.tobytes(), result.decoded)


def decoder_versions() -> list[str]:
    return [metadata.version(name) for name in _DECODERS]


def _bands(items: Any, pixels: PixelRecipe) -> int:
    """The channels that --color keeps: as many as most of the first images have. Only TIFF holds bands."""
    if isinstance(items, ArrayRows):
        return 3 if items.ragged else images.array_bands(axes.channels(items.item_shape), items.dtype)
    first = enumerate(items.ids.first(100))
    rows = [row for row, id in first if id.lower().endswith((".tif", ".tiff")) or not images.is_image(id)]
    counts = []
    with items.reader() as reader:
        for _, file in files_at(items.ids, np.array(rows[:PROBES], int)):
            with suppress(Unread, Unreadable):
                counts += [images.count_bands(reader.read(file))] if file.size < 8 * pixels.max_pixels else []
    return statistics.mode(counts or [3])
