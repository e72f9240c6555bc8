"""A range of a text file's bytes, moved to the ends of lines."""

import io
from typing import IO, Any

SEARCHED_BYTES = 2**16


class Lines(io.RawIOBase):
    """The lines that begin from `start` to before `stop`, counted as they are read."""

    def __init__(self, file: IO[bytes], start: int, stop: int | None) -> None:
        super().__init__()
        end = file.seek(0, io.SEEK_END) if stop is None else _line_at(file, stop)
        self._file, self._left, self._last = file, end - file.seek(_line_at(file, start)), b""
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(min(len(buffer), self._left))
        self.count += content.count(b"\n")
        if b"\r" in (joined := self._last + content if self._last == b"\r" else content):
            self.count += content.count(b"\r") - joined.count(b"\r\n")
        buffer[: len(content)], self._last = content, content[-1:]
        self._left -= len(content)
        return len(content)


def _line_at(file: IO[bytes], offset: int) -> int:
    """Where the first line from there on begins."""
    if offset:
        file.seek(offset - 1)
        while (part := file.readline(SEARCHED_BYTES)) and not part.endswith(b"\n"):
            pass
    return offset and file.tell()
