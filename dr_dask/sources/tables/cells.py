"""What a cell of text holds, other than a number."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

Ids = Callable[[], Iterable[str]]

IMAGE_SUFFIX = r"\.(?:jpe?g|jfif|png|tiff?|bmp|gif|webp|avif|jp2|j2k|p[bgpn]m|ras|dcm|dicom|hei[cf])"
_IMAGE = re.compile(rf"{IMAGE_SUFFIX}$", re.I)


def is_image_name(cell: str) -> bool:
    return _IMAGE.search(cell.strip()) is not None


def composed(cell: str) -> str:
    """macOS writes é as two characters and other systems as one, which must not make two classes."""
    return unicodedata.normalize("NFC", cell)


def as_label(cell: str) -> str:
    return "" if cell == "?" else composed(cell)


def stem(cell: str) -> str:
    """What every way of naming an image has in common."""
    name = _IMAGE.sub("", composed(cell).strip().replace("\\", "/").rpartition("/")[2])
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def matched(cells: Iterable[str], ids: Ids) -> set[str]:
    """The stems that these cells share with the ids, which are not held."""
    return set(map(stem, cells)).intersection(map(stem, ids()))


def list_items(cell: str) -> list[str]:
    """The numbers of a list as Python, NumPy or JSON writes it."""
    return cell.strip("[]()").replace(",", " ").split()


def as_text(value: Any) -> str:
    """A typed value as a cell. A list of one is its item."""
    if isinstance(value, list) and len(value) < 2:
        return "".join(map(as_text, value))
    return "" if value is None or value != value else str(value).strip()
