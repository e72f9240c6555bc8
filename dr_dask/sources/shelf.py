"""Where lists with an item for each row wait between tasks. The driver only hands on their places."""

import io
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from dr_dask.errors import DamagedError
from dr_dask.sources import hashes
from dr_dask.store.location import Location

CARRIED_BYTES = 2**14
"""Less than this needs no file, and travels in place of its location."""

Holder = Location | IO[bytes] | bytes


class Shelved(NamedTuple):
    holder: Holder
    start: int
    size: int
    checksum: int
    dtype: np.dtype | None = None
    """That of an array. Anything else is JSON."""

    def load(self) -> Any:
        [value] = load_all(self.holder, [self])
        return value


def load_all(holder: Holder, values: Iterable[Shelved]) -> Iterator[Any]:
    """Values that were put there together. Arrays are read-only."""
    with _opened(holder) as file:
        for value in values:
            file.seek(value.start)
            if hashes.of_bytes(content := file.read(value.size)) != value.checksum:
                raise DamagedError(str(holder))
            yield json.loads(content) if value.dtype is None else np.frombuffer(content, value.dtype)


def _opened(holder: Holder) -> AbstractContextManager[IO[bytes]]:
    try:
        if isinstance(holder, Location):
            return holder.open()
    except FileNotFoundError:
        raise DamagedError(str(holder)) from None
    return io.BytesIO(holder) if isinstance(holder, bytes) else nullcontext(holder)


@dataclass(frozen=True)
class Shelf:
    place: Location | IO[bytes]
    """A folder that workers share, or a temporary file of this process."""

    def put(self, values: Iterable[Any]) -> list[Shelved]:
        """In one file. They are taken one at a time, and making them must not use the shelf."""
        encoded, first, size = map(_encoded, values), [], 0
        while size < CARRIED_BYTES and (one := next(encoded, None)):
            first.append(one)
            size += len(one[0])
        if size < CARRIED_BYTES:
            return _written(b"".join(content for content, _ in first), io.BytesIO(), first)
        if not isinstance(self.place, Location):
            self.place.seek(0, io.SEEK_END)
            return _written(self.place, self.place, chain(first, encoded))
        with (location := self.place / uuid.uuid4().hex).writer() as file:
            return _written(location, file, chain(first, encoded))

    def put_one(self, value: Any) -> Shelved:
        return self.put([value])[0]


def _encoded(value: Any) -> tuple[bytes, np.dtype | None]:
    if isinstance(value, np.ndarray):
        return value.tobytes(), value.dtype
    return json.dumps(value, check_circular=False, separators=(",", ":")).encode(), None


def _written(holder: Holder, file: IO[bytes], values: Iterable[tuple[bytes, Any]]) -> list[Shelved]:
    return [
        Shelved(holder, file.tell(), file.write(content), hashes.of_bytes(content), dtype)
        for content, dtype in values
    ]
