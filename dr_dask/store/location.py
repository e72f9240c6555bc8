"""A file or folder, local or behind a URL, that can travel to a worker."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Self

from dr_dask.store.backends import Backend, Entry, backend_for

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from zarr.abc.store import Store

__all__ = ["Entry", "Location"]


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. Each process takes its credentials from its own environment."""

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
    def backend(self) -> Backend:
        return backend_for("file" if self.is_local else self.url.partition("://")[0])

    @property
    def fs(self) -> "AbstractFileSystem":
        return self.backend.filesystem(self.url)

    def exists(self) -> bool:
        try:
            self.entry()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def entry(self) -> Entry:
        """Raises FileNotFoundError where there is nothing."""
        return self.backend.entry(self.url)

    def entries(self) -> Iterator[Entry]:
        """What this folder holds, in no order; nothing where it does not exist."""
        return self.backend.entries(self.url)

    def files(self) -> Iterator[str]:
        """The relative path of every file below this folder."""
        for entry in self.entries():
            if entry.is_folder:
                yield from (f"{entry.name}/{path}" for path in (self / entry.name).files())
            else:
                yield entry.name

    def open(self) -> IO[bytes]:
        """A seekable reader."""
        return self.backend.open(self.url)

    def read_bytes(self) -> bytes:
        return self.backend.read(self.url)

    def writer(self, durable: bool = False) -> AbstractContextManager[IO[bytes]]:
        """A stream whose content appears whole when the block ends, or not at all.

        `durable` also waits for the disk, so that the content outlasts a power cut.
        """
        return self.backend.writer(self.url, durable)

    def write_bytes(self, content: bytes, durable: bool = False) -> None:
        with self.writer(durable) as file:
            file.write(content)

    def remove(self) -> None:
        """Delete this file or tree, if it exists."""
        self.backend.remove(self.url)

    def zarr_store(self) -> "Store":
        return self.backend.zarr_store(self.url)
