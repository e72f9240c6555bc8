"""Image files through a model, on a worker."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xxhash

from dr_dask.errors import InputError
from dr_dask.sources.images import Decoded, PixelRecipe, Unreadable, decode, from_array, to_bytes
from dr_dask.sources.pretrained.pinning import ModelRecipe
from dr_dask.sources.pretrained.weights import locate, need_extra, stamp_of

if TYPE_CHECKING:
    from dr_dask.sources.pretrained.network import Network

MARGIN = 3
"""Pictures reach the model's preprocessing untouched up to this many times its input's side."""

_loading = threading.Lock()


class Embedded(NamedTuple):
    vector: np.ndarray | None
    """(features,) float32. None for a deep image while the job's range is unknown."""
    decoded: Decoded
    """Its `pixels` are a uint8 thumbnail of the pixel recipe's size, always in colour."""
    input_hash: int = 0
    """64 bits, equal for identical pictures even where two workers' processors round differently."""


def embed(
    contents: Iterable[bytes | np.ndarray],
    model: ModelRecipe,
    recipe: PixelRecipe,
    span: tuple[float, float] | None = None,
) -> Iterator[Embedded | Unreadable]:
    """One result for each file's content or image array, in order. `span` is the job's range, if known."""
    network = _network(model)
    prepared = (_prepare(content, network, model.side, recipe, span or recipe.range) for content in contents)
    while batch := list(islice(prepared, network.batch)):
        inputs = [tensor for _, tensor in batch if tensor is not None]
        vectors = iter(network.vectors(inputs) if inputs else ())
        network = _network(model)  # Weights are mapped from their file, and change if it is overwritten.
        for result, tensor in batch:
            yield result if tensor is None or isinstance(result, Unreadable) else _with(result, next(vectors))


def _with(result: Embedded, vector: np.ndarray) -> Embedded | Unreadable:
    if not np.isfinite(vector).all():
        return Unreadable("the model gave features that are not finite")
    return result._replace(vector=vector)


def _prepare(
    content: bytes | np.ndarray,
    network: "Network",
    side: int,
    recipe: PixelRecipe,
    span: tuple[float, float] | None,
) -> tuple[Embedded | Unreadable, np.ndarray | None]:
    """A result that lacks its vector, and the model's input if there is to be one."""
    whole = replace(recipe, size=(MARGIN * side,) * 2, color=True, resize="shrink")
    small = replace(recipe, color=True)
    try:
        decoded = from_array(content, whole) if isinstance(content, np.ndarray) else decode(content, whole)
        picture = decoded.pixels
        if decoded.low is not None:
            if span is None:
                return Embedded(None, decoded._replace(pixels=np.zeros(small.shape, np.uint8))), None
            picture = to_bytes(picture, *span)
    except Unreadable as reject:
        return Unreadable(reject.reason), None  # Without the traceback, which holds the picture.
    tensor = network.prepare(picture)
    input_hash = xxhash.xxh3_64_intdigest(tensor.tobytes())
    return Embedded(None, decoded._replace(pixels=from_array(picture, small).pixels), input_hash), tensor


def _network(model: ModelRecipe) -> "Network":
    """Loaded once for all of a worker's threads, and checked again whenever its files have been touched."""
    with _loading:
        _, folder, stamp = _loaded(model)
        if stamp != stamp_of(folder):
            _loaded.cache_clear()
        return _loaded(model)[0]


@lru_cache(maxsize=1)
def _loaded(model: ModelRecipe) -> tuple["Network", Path, object]:
    need_extra()
    folder, digest = locate(model.name, model.revision, serves=lambda digest: digest == model.digest)
    if digest != model.digest:
        raise InputError(
            f"The files of {model.name} are not those that the stored rows were made with.\n"
            "Put those back, on every worker, or run the job again with the new ones."
        )
    stamp = stamp_of(folder)
    from dr_dask.sources.pretrained.network import Network, best_device

    return Network(model.name, folder, best_device(), model.mean_of_patches), folder, stamp
