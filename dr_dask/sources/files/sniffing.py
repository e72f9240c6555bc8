"""Whether a file is to be treated as an image."""

import errno
from collections.abc import Callable
from typing import IO

from dr_dask.sources.images import HEAD_BYTES, is_image


def looks_like_image(name: str, opener: Callable[[], IO[bytes]] | None) -> bool:
    """Only a file without an image's extension is opened. An empty one has no `opener`."""
    if is_image(name):
        return True
    if opener is None:
        return False
    try:
        with opener() as file:
            return is_image(name, file.read(HEAD_BYTES))
    except PermissionError:
        return True  # it may be one, so it is listed as a reject
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP):  # a broken link
            return False
        raise
