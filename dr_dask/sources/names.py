"""What a path says about a file: its id, and whether it is clutter."""

import re
from collections.abc import Iterable
from itertools import islice

EXAMPLES = 3
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_OTHER_ARCHIVE = re.compile(r"\.(7z|rar|tar\.(zst|lz4|lzma|z)|(zip|7z)\.001)$", re.IGNORECASE)
_CLUTTER = re.compile(
    r"/(\._[^/]*$|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|#recycle|#snapshot"
    r"|\.(ipynb_checkpoints|AppleDouble|Trash(es|-\d+)?|Spotlight-V100|fseventsd|TemporaryItems"
    r"|thumbnails|thumbs|picasaoriginals|snapshots?|zfs|cache|git|svn|hg|dvc|venv))/)"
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


def may_hold_images(name: str) -> bool:
    """Whether this is an archive of any kind, read or not."""
    return is_archive(name) or _OTHER_ARCHIVE.search(name) is not None


def without_archive_suffix(name: str) -> str:
    return _ARCHIVE.sub("", name)


def examples(items: Iterable[str]) -> str:
    return ", ".join(f"'{item}'" for item in islice(items, EXAMPLES))
