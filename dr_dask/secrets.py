"""Text and records with their credentials taken out."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_USER = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:@]+:(?!\d*/)[^\s@]*)@")
"""A password may hold a slash; a port ends at one."""
_QUERY = re.compile(r"(\b(?:https?|s3|gs|az|abfss?)://[^\s?]*\?)[^\s=]+=[^\s'\"]*")
_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN")
_SHORTEST_SECRET = 12
"""Shorter values, such as `test` and `minioadmin`, are also parts of paths."""


def redact(text: str) -> str:
    """Without the user, password and signature of any URL, or the environment's keys."""
    for secret in (os.environ.get(name, "") for name in _VARIABLES):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _QUERY.sub(r"\1***", _USER.sub("***@", text))


def redact_all(value: Any) -> Any:
    """A JSON value with every text in it redacted."""
    if isinstance(value, dict):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return redact(value) if isinstance(value, str) else value


@contextmanager
def redacting() -> Iterator[None]:
    """Lets no exception out with a credential in it, or in any exception behind it."""
    try:
        yield
    except BaseException as error:
        _clean(error)
        if not _leaks(error):
            raise
        try:  # It holds the URL in some form of its own, so another has to stand for it.
            raise OSError(redact(f"{type(error).__name__}: {error}"))
        except OSError as plain:
            plain.__context__ = None
            raise


def _clean(error: BaseException) -> None:
    hidden, error.args = (
        error.__suppress_context__,
        tuple(redact(arg) if isinstance(arg, str) else arg for arg in error.args),
    )
    for name in ("filename", "filename2", "strerror", "url"):
        if isinstance(text := getattr(error, name, None), str) and redact(text) != text:
            setattr(error, name, redact(text))
    for link in ("__cause__", "__context__"):
        if (behind := getattr(error, link)) is not None:
            setattr(error, link, None)  # meanwhile, so that a loop of causes ends
            _clean(behind)
            setattr(error, link, None if _leaks(behind) else behind)
    error.__suppress_context__ = hidden


def _leaks(error: BaseException) -> bool:
    return redact(text := f"{error} {error!r}") != text
