"""A command's options as the keywords of its Python function, for `help()` and a notebook's completion."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from dr_dask.options.commands import TAKES
from dr_dask.options.job import Job

F = TypeVar("F", bound=Callable[..., Any])


def with_options(function: F) -> F:
    """Spells out `**options`, from the one place where each option is defined."""
    signature = inspect.signature(function)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    fields = {
        name: Job.model_fields[name] for name in TAKES[function.__name__] if name not in signature.parameters
    }
    described = {name: (field.default, field.description) for name, field in fields.items()}
    described["quiet"] = False, "Log warnings and errors only."
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=one[0])
        for name, one in described.items()
    ]
    function.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join(
        [f"{function.__doc__}\n", *(f"{name}: {one[1]}" for name, one in described.items())]
    )
    return function
