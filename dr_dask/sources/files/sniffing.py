"""Whether a file is to be treated as an image."""

from collections.abc import Callable
from typing import IO

from dr_dask.sources.images import HEAD_BYTES, is_image


def looks_like_image(name: str, opener: Callable[[], IO[bytes]]) -> bool:
    """Only a file without an image's extension is opened."""
    if is_image(name):
        return True
    try:
        with opener() as file:
            return is_image(name, file.read(HEAD_BYTES))
    except PermissionError:
        return True  # it may be one, so it is listed as a reject
