"""A file or folder, local or behind a URL, that can travel to a worker."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, TYPE_CHECKING, Self

from dr_dask.errors import InputError
from dr_dask.secrets import redact
from dr_dask.store.backends import Backend, Disk, Entry

if TYPE_CHECKING:
    from zarr.abc.store import Store

__all__ = ["Entry", "Location"]

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    """An absolute path, with forward slashes on every system, or a URL.

    Each process takes its credentials from its own environment.
    """

    url: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Self:
        url = os.fspath(path).removeprefix("file://")
        if "://" in url:
            return cls(url.rstrip("/"))
        if url.startswith("/") and os.path.splitdrive(url[1:])[0].endswith(":"):  # of file:///C:/photos
            url = url[1:]
        return cls(os.path.abspath(os.path.expanduser(url)).replace(os.path.sep, "/"))

    def resolved(self) -> "Location":
        """Where any links lead."""
        return Location.of(os.path.realpath(self.url)) if self.is_local else self

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    def __repr__(self) -> str:
        return f"Location({redact(self.url)!r})"

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/") or "://" not in self.url

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(os.path.dirname(self.url) if self.is_local else self.url.rpartition("/")[0])

    @property
    def backend(self) -> Backend:
        return _backend_for("file" if self.is_local else self.url.partition("://")[0])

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

    def tree(self) -> Iterator[Entry]:
        """Every file below this folder, named by its relative path. A link counts as a file."""
        return self.backend.tree(self.url)

    def digest(self) -> str:
        return self.backend.digest(self.url)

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

    def copy_to(self, target: "Location", durable: bool = False) -> None:
        with self.open() as reader, target.writer(durable) as writer:
            shutil.copyfileobj(reader, writer, 2**20)

    def remove_if_empty(self) -> None:
        """Only a disk has folders that outlast their files."""
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.url)

    def remove(self) -> None:
        """Delete this file or tree, if it exists."""
        self.backend.remove(self.url)

    def zarr_store(self) -> "Store":
        from zarr.storage import LocalStore

        from dr_dask.store.remote_zarr import RemoteStore

        return LocalStore(self.url) if self.is_local else RemoteStore(self.backend, self.url)


@cache
def _backend_for(scheme: str) -> Backend:
    if scheme != "s3":
        return Disk() if scheme == "file" else Backend()
    try:
        from dr_dask.store.s3 import S3
    except ImportError:
        raise InputError('S3 needs the s3 extra. In a clone of dr-dask, run: pip install ".[s3]"') from None
    return S3()
