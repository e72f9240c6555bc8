"""The headers of a tar, in its POSIX and GNU forms.

tarfile keeps every header in memory and takes a damaged one for the end of the archive. It is also slow
enough to keep the workers waiting, since one process lists for all of them.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from tarfile import ReadError
from typing import IO, NamedTuple

BLOCK = 512
MOST_PADDING = 4 * 2**20
"""Bytes after the end of a tar."""
LONGEST_EXTENSION = 2**24
_HEADER = struct.Struct("100s24x12s12x8sc100s8s80x155s12x")
_ADLER_PRIME = 65521
_POSIX = b"ustar\x0000"
FILES, HARD_LINK, SYMBOLIC_LINK = b"07\0", b"1", b"2"
_WITHOUT_CONTENT = b"123456"
_LONG_NAMES = {b"L": b"path", b"K": b"linkpath"}
_MORE_THAN_TIMES = re.compile(rb"path=|size=|GNU\.sparse")


class Header(NamedTuple):
    name: str
    kind: bytes
    link: str
    offset: int
    """Of the content."""
    size: int


def headers(stream: IO[bytes]) -> Iterator[Header]:
    """The stream is at a member's content when its header comes, and may be read onwards."""
    at, extended = 0, dict[bytes, bytes]()
    try:
        while (block := stream.read(BLOCK)) != bytes(BLOCK):
            name, kind, link, size = _parsed(block)
            at += BLOCK
            if kind in b"xXLK":
                content = stream.read(min(size, LONGEST_EXTENSION))
                if kind in _LONG_NAMES:
                    extended[_LONG_NAMES[kind]] = content
                elif _MORE_THAN_TIMES.search(content):
                    extended |= _records(content)
            elif kind == b"S" or (extended and any(key.startswith(b"GNU.sparse") for key in extended)):
                raise NotImplementedError("it holds sparse files")
            else:
                size = 0 if kind in _WITHOUT_CONTENT else int(extended.get(b"size", size))
                name, link = extended.get(b"path", name), extended.get(b"linkpath", link)
                yield Header(_text(name), kind, _text(link), at, _counted(size))
                extended = {}
            at += size + -size % BLOCK
            stream.seek(at)
    except (ValueError, struct.error):
        raise ReadError(f"it is damaged or cut short at byte {at:,}") from None
    # Zeros mark the end, but they also fill an unfinished download and lie between tars that were joined.
    rest = stream.read(MOST_PADDING)
    if len(rest) == MOST_PADDING or b"ustar" in rest:
        raise ReadError(f"it goes on after its end mark at byte {at:,}")


def _parsed(block: bytes) -> tuple[bytes, bytes, bytes, int]:
    name, size, checksum, kind, link, magic, prefix = _HEADER.unpack(block)
    total = zlib.adler32(block, 0) & 0xFFFF  # the sum of the bytes modulo a prime, far sooner than `sum`
    if (total - sum(checksum) + sum(b" " * 8) - _number(checksum)) % _ADLER_PRIME:
        raise ValueError("wrong checksum")
    if magic == _POSIX and prefix[0]:
        name = prefix.partition(b"\0")[0] + b"/" + name
    return name, kind, link, _counted(_number(size))


def _number(field: bytes) -> int:
    """Octal, or from 8 GB on binary."""
    return (
        int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.partition(b"\0")[0].strip() or b"0", 8)
    )


def _counted(size: int) -> int:
    if not 0 <= size < 2**62:
        raise ValueError("no size")
    return size


def _records(content: bytes) -> dict[bytes, bytes]:
    """Each is 'LENGTH KEY=VALUE' and a line feed."""
    records, at = {}, 0
    while at < len(content) and content[at]:
        space = content.index(b" ", at)
        at += max(int(content[at:space]), space - at + 1)
        key, _, value = content[space + 1 : at - 1].partition(b"=")
        records[key] = value
    return records


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")
