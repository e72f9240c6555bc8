"""What a Location does on a local disk, and on any file system that fsspec knows."""

import os
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import xxhash

from dr_dask.errors import InputError
from dr_dask.secrets import redacting

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

PARTIAL = ".partial"
SPOOL_BYTES = 16 * 2**20
_TIMES = ("mtime", "LastModified", "last_modified", "created")
_MARKS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "modify", "created", "CRC")
_CONTENT_MARKS = ("blob_id", "Content-MD5", "Digest")


class Entry(NamedTuple):
    """One name in a folder."""

    name: str
    is_folder: bool
    size: int
    mark: str | Callable[[], str]
    """The stamp, or the way to get one that costs more than a listing."""
    modified: float = 0.0

    @property
    def stamp(self) -> str:
        """Changes when a file's content does."""
        return self.mark if isinstance(self.mark, str) else self.mark()


class Backend:
    """Any fsspec URL. The subclasses are faster ways to do the same."""

    def _resolve(self, url: str) -> tuple["AbstractFileSystem", str]:
        from fsspec.core import url_to_fs

        try:
            fs, path = url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {url}: {error}") from None
        fs.invalidate_cache()  # other processes write here too
        return fs, path

    @redacting()
    def entry(self, url: str) -> Entry:
        fs, path = self._resolve(url)
        return self._described(url, url.rpartition("/")[2], fs.info(path))

    def entries(self, url: str) -> Iterator[Entry]:
        fs, path = self._resolve(url)
        with redacting(), suppress(FileNotFoundError):
            for info in fs.ls(path, detail=True):
                if info["name"].strip("/") != path.strip("/"):
                    name = info["name"].rstrip("/").rpartition("/")[2]
                    yield self._described(f"{url}/{name}", name, info)

    def tree(self, url: str) -> Iterator[Entry]:
        for entry in self.entries(url):
            if entry.is_folder:
                below = self.tree(f"{url}/{entry.name}")
                yield from (found._replace(name=f"{entry.name}/{found.name}") for found in below)
            else:
                yield entry

    def _described(self, url: str, name: str, info: dict[str, Any]) -> Entry:
        is_folder, when = info["type"] == "directory", next((info[key] for key in _TIMES if key in info), 0)
        mark = "-".join(str(info[key]) for key in _MARKS + _CONTENT_MARKS if info.get(key) is not None)
        costly = cache(partial(self._stamp, url, info.get("Last-Modified")))
        modified = when.timestamp() if isinstance(when, datetime) else when if isinstance(when, float) else 0
        return Entry(name, is_folder, info.get("size") or 0, mark if mark or is_folder else costly, modified)

    def _stamp(self, url: str, last_modified: str | None) -> str:
        """A web server's date counts whole seconds, so it tells versions apart once its second is over."""
        from email.utils import parsedate_to_datetime

        with suppress(ValueError):
            ahead = parsedate_to_datetime(last_modified or "").timestamp() - time.time()
            if ahead < 1:
                time.sleep(max(0, ahead + 1.1))
                return str(last_modified)
        return self.digest(url)

    def digest(self, url: str) -> str:
        with self.open(url) as file:
            digest = xxhash.xxh3_128()
            while block := file.read(2**20):
                digest.update(block)
        return digest.hexdigest()

    @redacting()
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

    def tree(self, url: str) -> Iterator[Entry]:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(url) as found:
            for item in found:
                if item.is_dir(follow_symlinks=False):
                    yield from (e._replace(name=f"{item.name}/{e.name}") for e in self.tree(item.path))
                else:
                    with suppress(FileNotFoundError):
                        yield _from_status(item.name, item.stat(follow_symlinks=False))

    def open(self, url: str) -> IO[bytes]:
        return open(url, "rb")

    @contextmanager
    def writer(self, url: str, durable: bool) -> Iterator[IO[bytes]]:
        folder = os.path.dirname(url)
        os.makedirs(folder, exist_ok=True)
        temporary = f"{folder}/.{uuid.uuid4().hex}{PARTIAL}"
        try:
            with open(temporary, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(temporary, url)
        except BaseException:
            self.remove(temporary)
            raise

    def remove(self, url: str) -> None:
        if os.path.isdir(url) and not os.path.islink(url):
            shutil.rmtree(url, ignore_errors=True)  # a dead run's tasks may still be writing there
        else:
            with suppress(FileNotFoundError):
                os.remove(url)


def _from_status(name: str, status: os.stat_result) -> Entry:
    stamp = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Entry(name, stat.S_ISDIR(status.st_mode), status.st_size, stamp, status.st_mtime)
