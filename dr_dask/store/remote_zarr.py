"""A Zarr store behind a URL, with the atomic writes, retries and shared connections of a Location."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterable
from typing import Any, Self

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from dr_dask.store.location import Location


class RemoteStore(Store):
    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, url: str, read_only: bool = False) -> None:
        super().__init__(read_only=read_only)
        self.root = Location(url)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other.root == self.root

    def with_read_only(self, read_only: bool = False) -> Self:
        return type(self)(self.root.url, read_only)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            return prototype.buffer.from_bytes(await asyncio.to_thread(_read, self.root / key, byte_range))
        except FileNotFoundError:
            return None

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> Any:
        return await asyncio.gather(*(self.get(key, prototype, span) for key, span in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread((self.root / key).exists)

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()
        await asyncio.to_thread((self.root / key).write_bytes, value.to_bytes())

    async def delete(self, key: str) -> None:
        self._check_writable()
        await asyncio.to_thread((self.root / key).remove)

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for path in self._below(prefix).files():
            yield f"{prefix.rstrip('/')}/{path}".lstrip("/")

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for entry in self._below(prefix).entries():
            yield entry.name

    def _below(self, prefix: str) -> Location:
        return Location.of((self.root / prefix).url)


def _read(file: Location, span: Any) -> bytes:
    if span is None:
        return file.read_bytes()
    with file.open() as reader:
        if isinstance(span, RangeByteRequest):
            reader.seek(span.start)
            return reader.read(span.end - span.start)
        size = reader.seek(0, io.SEEK_END)
        reader.seek(span.offset if isinstance(span, OffsetByteRequest) else max(0, size - span.suffix))
        return reader.read()
