"""A Zarr store behind a URL, with the atomic writes, retries and shared connections of a Location."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterable
from typing import Any, Self

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store
from zarr.buffer import default_buffer_prototype

from dr_dask.store.backends import Backend


class RemoteStore(Store):
    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, backend: Backend, url: str, read_only: bool = False) -> None:
        super().__init__(read_only=read_only)
        self.backend, self.url = backend, url

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other.url == self.url

    def with_read_only(self, read_only: bool = False) -> Self:
        return type(self)(self.backend, self.url, read_only)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            return prototype.buffer.from_bytes(await asyncio.to_thread(self._read, key, byte_range))
        except FileNotFoundError:
            return None

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> Any:
        return await asyncio.gather(*(self.get(key, prototype, span) for key, span in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self.get(key, default_buffer_prototype()) is not None

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()
        await asyncio.to_thread(self.backend.upload, self._url(key), io.BytesIO(value.to_bytes()))

    async def delete(self, key: str) -> None:
        self._check_writable()
        await asyncio.to_thread(self.backend.remove, self._url(key))

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for entry in self.backend.tree(self._url(prefix)):
            yield f"{prefix.rstrip('/')}/{entry.name}".lstrip("/")

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for entry in self.backend.entries(self._url(prefix)):
            yield entry.name

    def _url(self, key: str) -> str:
        return f"{self.url}/{key}".rstrip("/")

    def _read(self, key: str, span: Any) -> bytes:
        if span is None:
            return self.backend.read(self._url(key))
        with self.backend.open(self._url(key)) as reader:
            if isinstance(span, RangeByteRequest):
                reader.seek(span.start)
                return reader.read(span.end - span.start)
            size = reader.seek(0, io.SEEK_END)
            reader.seek(span.offset if isinstance(span, OffsetByteRequest) else max(0, size - span.suffix))
            return reader.read()
