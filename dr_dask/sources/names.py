"""What a path says about a file: its id, and whether it is clutter, its sample and its split."""

import os
import re
from collections.abc import Iterable
from itertools import islice

from dr_dask.store.location import ARCHIVE_SUFFIX

EXAMPLES = 3
COLUMNAR = (".parquet", ".pq", ".arrow", ".feather")
SPLIT_WORD = "train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev|eval|pred"
_SPLIT_IN = re.compile(rf"(?<![a-z])({SPLIT_WORD})(?![a-z])", re.IGNORECASE)
_SPLIT_NAMES = {"training": "train", "testing": "test", "valid": "val", "validation": "val"}
_ROLES = re.compile(r"\.[A-Za-z_]+\d?(?:\.[A-Za-z_]+\d?)*$")
_OTHER_ARCHIVE = re.compile(r"\.(7z|rar|tar\.(zst|lz4|lzma|z)|(zip|7z)\.001)$", re.IGNORECASE)
_CLUTTER = re.compile(
    r"/(\._[^/]*$|cache-[0-9a-f]{16}\w*\.arrow$"
    r"|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|#recycle|#snapshot"
    r"|\.(ipynb_checkpoints|AppleDouble|Trash(es|-\d+)?|Spotlight-V100|fseventsd|TemporaryItems"
    r"|thumbnails|thumbs|picasaoriginals|snapshots?|zfs|cache|git|svn|hg|dvc|venv))/)"
)


def as_id(path: str) -> str:
    """Bytes of a name that are not UTF-8 are spelled out, so that the id can be stored as text."""
    return path if path.isascii() else path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_path(listed: str) -> str:
    return listed.replace("\\", "/").removeprefix("./")


def sample_of(path: str) -> str:
    """s0 for s0.input.jpg and s0.cls. A number after a dot, as in cat.1.jpg, names another sample."""
    return _ROLES.sub("", path)


def before_first_dot(path: str) -> str:
    folder, slash, name = path.rpartition("/")
    return folder + slash + name.partition(".")[0]


def is_companion(name: str) -> bool:
    return name.endswith((".cls", ".json"))


def split_name(word: str) -> str:
    """One spelling for each split: val for Validation."""
    return _SPLIT_NAMES.get(word.lower(), word.lower())


def split_in(name: str) -> str:
    """The split that a shard's name holds, if any."""
    words = _SPLIT_IN.findall(name)
    return split_name(words[-1]) if words else ""


def is_zarr(name: str) -> bool:
    return name.endswith(".zarr")


def is_clutter(path: str) -> bool:
    """Whether an operating system or a tool left this file, which may well look like an image."""
    return _CLUTTER.search(f"/{path}") is not None


def has_wildcard(path: str) -> bool:
    return any(sign in path for sign in "*?[{")


def is_archive(name: str) -> bool:
    return ARCHIVE_SUFFIX.search(name) is not None


def is_columnar(name: str) -> bool:
    return name.lower().endswith(COLUMNAR)


def is_container(name: str) -> bool:
    return is_archive(name) or is_columnar(name)


def may_hold_images(name: str) -> bool:
    """Whether this is an archive of any kind, read or not."""
    return is_archive(name) or _OTHER_ARCHIVE.search(name) is not None


def without_archive_suffix(name: str) -> str:
    return ARCHIVE_SUFFIX.sub("", name)


def shared_folder(ids: list[str]) -> str:
    """What they all begin with, up to a slash."""
    start = os.path.commonprefix(ids)
    return start[: start.rfind("/") + 1]


def in_number_order(path: str) -> str:
    """A key by which part-10 follows part-9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path) + path


def examples(items: Iterable[str]) -> str:
    return ", ".join(f"'{item}'" for item in islice(items, EXAMPLES))
