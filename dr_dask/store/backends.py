"""What a Location does on a local disk, and on any file system that fsspec knows."""

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from dr_dask.errors import InputError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from zarr.abc.store import Store

PARTIAL = ".partial"
SPOOL_BYTES = 16 * 2**20


class Entry(NamedTuple):
    """One name in a folder. `stamp` changes when a file's content does."""

    name: str
    is_folder: bool
    size: int
    stamp: str


class Backend:
    """Any fsspec URL. The subclasses are faster ways to do the same."""

    def filesystem(self, url: str) -> "AbstractFileSystem":
        return self._resolve(url)[0]

    def _resolve(self, url: str) -> tuple["AbstractFileSystem", str]:
        from fsspec.core import url_to_fs

        try:
            fs, path = url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {url}: {error}") from None
        fs.invalidate_cache()  # other processes write here too
        return fs, path

    def entry(self, url: str) -> Entry:
        fs, path = self._resolve(url)
        return _described(fs.info(path))

    def entries(self, url: str) -> Iterator[Entry]:
        fs, path = self._resolve(url)
        with suppress(FileNotFoundError):
            listed = fs.ls(path, detail=True)
            yield from (_described(info) for info in listed if info["name"].strip("/") != path.strip("/"))

    def open(self, url: str) -> IO[bytes]:
        fs, path = self._resolve(url)
        return fs.open(path, "rb")

    def read(self, url: str) -> bytes:
        with self.open(url) as file:
            return file.read()

    @contextmanager
    def writer(self, url: str, durable: bool) -> Iterator[IO[bytes]]:
        # A remote stream publishes what it has when it is closed, even after a failure.
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as spool:
            yield spool
            spool.seek(0)
            self.upload(url, spool)

    def upload(self, url: str, content: IO[bytes]) -> None:
        fs, path = self._resolve(url)
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        with fs.open(path, "wb") as file:
            shutil.copyfileobj(content, file)

    def swap(self, url: str, content: bytes, stamp: str | None) -> str | None:
        """Write only over the file with this stamp, or where there is none. The new stamp, or None."""
        fs, path = self._resolve(url)
        if stamp != (self.entry(url).stamp if fs.exists(path) else None):
            return None
        with self.writer(url, durable=True) as file:
            file.write(content)
        return self.entry(url).stamp

    def remove(self, url: str) -> None:
        fs, path = self._resolve(url)
        # `fs.rm` takes brackets for a pattern. Receipts lie above their work, and go first.
        found = fs.find(path, withdirs=True, detail=True)
        folders = {name for name, info in found.items() if info["type"] == "directory"}
        for name in sorted(found.keys() - folders, key=lambda name: name.count("/")):
            with suppress(FileNotFoundError):
                fs.rm_file(name)
        for name in sorted(folders, reverse=True):
            with suppress(OSError):
                fs.rmdir(name)

    def zarr_store(self, url: str) -> "Store":
        from dr_dask.store.remote_zarr import RemoteStore

        return RemoteStore(url)


def _described(info: dict[str, Any]) -> Entry:
    marks = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "modify", "created", "CRC")
    stamp = "-".join(str(info[mark]) for mark in marks if mark in info)
    name = info["name"].rstrip("/").rpartition("/")[2]
    # Without any mark of its content, a file has to count as changed.
    return Entry(name, info["type"] == "directory", info.get("size") or 0, stamp or uuid.uuid4().hex)


class Disk(Backend):
    def entry(self, url: str) -> Entry:
        return _from_status(os.path.basename(url), os.stat(url))

    def entries(self, url: str) -> Iterator[Entry]:
        with suppress(FileNotFoundError), os.scandir(url) as found:
            for item in found:
                try:
                    yield _from_status(item.name, item.stat())
                except OSError:
                    if item.is_symlink():  # a broken link is a file that cannot be read
                        yield _from_status(item.name, item.stat(follow_symlinks=False))
                    elif os.path.lexists(item.path) or not os.access(url, os.X_OK):
                        raise

    def open(self, url: str) -> IO[bytes]:
        return open(url, "rb")

    @contextmanager
    def writer(self, url: str, durable: bool) -> Iterator[IO[bytes]]:
        folder = os.path.dirname(url)
        os.makedirs(folder, exist_ok=True)
        partial = f"{folder}/.{uuid.uuid4().hex}{PARTIAL}"
        try:
            with open(partial, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, url)
        except BaseException:
            self.remove(partial)
            raise

    def remove(self, url: str) -> None:
        if os.path.isdir(url) and not os.path.islink(url):
            shutil.rmtree(url, ignore_errors=True)  # a dead run's tasks may still be writing there
        else:
            with suppress(FileNotFoundError):
                os.remove(url)

    def zarr_store(self, url: str) -> "Store":
        from zarr.storage import LocalStore

        return LocalStore(url)


def _from_status(name: str, status: os.stat_result) -> Entry:
    stamp = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Entry(name, stat.S_ISDIR(status.st_mode), status.st_size, stamp)


@cache
def backend_for(scheme: str) -> Backend:
    if scheme != "s3":
        return Disk() if scheme == "file" else Backend()
    try:
        from dr_dask.store.s3 import S3
    except ImportError:
        raise InputError('S3 needs the s3 extra. In a clone of dr-dask, run: pip install ".[s3]"') from None
    return S3()
