"""What a path says about a file: its id, and whether it is clutter."""

import re
from collections.abc import Iterable
from itertools import islice

EXAMPLES = 3
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_CLUTTER = re.compile(
    r"/(\._[^/]*$|(__MACOSX|@eaDir|\$RECYCLE\.BIN|\.(ipynb_checkpoints|AppleDouble|Trash(es|-\d+)?"
    r"|thumbnails|thumbs|picasaoriginals|snapshots?|cache|git|svn|hg|dvc|venv))/)"
)


def as_id(path: str) -> str:
    """Bytes of a name that are not UTF-8 are spelled out, so that the id can be stored as text."""
    return path if path.isascii() else path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_clutter(path: str) -> bool:
    """Whether an operating system or a tool left this file, which may well look like an image."""
    return _CLUTTER.search(f"/{path}") is not None


def has_wildcard(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def is_archive(name: str) -> bool:
    return _ARCHIVE.search(name) is not None


def without_archive_suffix(name: str) -> str:
    return _ARCHIVE.sub("", name)


def examples(items: Iterable[str]) -> str:
    return ", ".join(f"'{item}'" for item in islice(items, EXAMPLES))
