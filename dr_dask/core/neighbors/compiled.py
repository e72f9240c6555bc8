"""Compiling with Numba, with a cache on disk wherever one can be written."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """A kernel that neither allocates nor counts references, so that passing arrays costs nothing."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable: compile in every process.
        return numba.njit(**options)(function)
