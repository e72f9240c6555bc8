"""Text and records with their credentials taken out."""

import os
import re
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
