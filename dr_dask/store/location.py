"""A file or folder, local or behind a URL, that can travel to a worker."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, NamedTuple, Self

import fsspec

if TYPE_CHECKING:
    from zarr.abc.store import Store


class Entry(NamedTuple):
    """One name in a folder. `stamp` changes when a file's content does."""

    name: str
    is_folder: bool
    size: int
    stamp: str


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. It holds no credentials."""

    url: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Self:
        url = os.fspath(path).removeprefix("file://")
        return cls(url.rstrip("/") if "://" in url else os.path.abspath(os.path.expanduser(url)))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/") or "://" not in self.url

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        return fsspec.filesystem("file" if self.is_local else self.url.partition("://")[0])

    def exists(self) -> bool:
        return self.fs.exists(self.url)

    def entry(self) -> Entry:
        """Raises FileNotFoundError where there is nothing."""
        if self.is_local:
            status = os.stat(self.url)
            stamp = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
            return Entry(self.name, os.path.isdir(self.url), status.st_size, stamp)
        info = self.fs.info(self.url)
        return Entry(self.name, info["type"] == "directory", info["size"], self.fs.ukey(self.url))

    def entries(self) -> Iterator[Entry]:
        """What this folder holds, in no order; nothing where it does not exist."""
        with suppress(FileNotFoundError):
            for path in self.fs.ls(self.url, detail=False):
                yield (self / path.rpartition("/")[2]).entry()

    def open(self) -> IO[bytes]:
        """A seekable reader."""
        return open(self.url, "rb") if self.is_local else self.fs.open(self.url, "rb")

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def writer(self) -> Iterator[IO[bytes]]:
        """A stream whose content appears whole when the block ends, or not at all."""
        if not self.is_local:
            with self.fs.open(self.url, "wb") as file:
                yield file
            return
        os.makedirs(self.parent.url, exist_ok=True)
        partial = f"{self.parent}/.{uuid.uuid4().hex}.partial"
        try:
            with open(partial, "wb") as file:
                yield file
            os.replace(partial, self.url)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)

    def write_bytes(self, content: bytes) -> None:
        with self.writer() as file:
            file.write(content)

    def remove(self) -> None:
        """Delete this file or tree, if it exists."""
        with suppress(FileNotFoundError):
            self.fs.rm(self.url, recursive=True)

    def zarr_store(self) -> "Store":
        from zarr.storage import FsspecStore, LocalStore

        return LocalStore(self.url) if self.is_local else FsspecStore.from_url(self.url)
