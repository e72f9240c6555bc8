"""What a Location does on S3, through obstore."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import groupby
from typing import IO, TYPE_CHECKING, Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from dr_dask.errors import DrDaskError, InputError
from dr_dask.secrets import redact
from dr_dask.store.backends import Backend, Entry

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

RETRY_SECONDS = 90
READ_AHEAD_BYTES = 2**18


def _options() -> dict[str, Any]:
    second = timedelta(seconds=1)
    options: dict[str, Any] = {
        "client_options": {"allow_http": True, "timeout": 60 * second},  # http only if the endpoint says so
        "retry_config": {
            "max_retries": 1000,
            "retry_timeout": RETRY_SECONDS * second,
            "backoff": {"init_backoff": 0.1 * second, "max_backoff": 3 * second, "base": 2},
        },
    }
    return options if os.environ.get("AWS_ACCESS_KEY_ID") else options | _profile()


def _profile() -> dict[str, Any]:
    """Credentials from ~/.aws or a role, which obstore does not read. With none, buckets must be public."""
    from boto3 import Session
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session = Session()
        if session.get_credentials() is None:
            return {"skip_signature": True}
        return {"credential_provider": Boto3CredentialProvider(session)}
    except BotoCoreError as error:
        raise InputError(f"Cannot load the AWS credentials: {redact(str(error))}") from None


@cache
def _bucket(name: str, environment: tuple[Any, ...]) -> S3Store:
    return S3Store(name, **_options())


@contextmanager
def request(url: str) -> Iterator[tuple[S3Store, str]]:
    """The bucket and the key. A failure of the service is no OSError, lest it pass for a bad file."""
    name, _, key = url.removeprefix("s3://").partition("/")
    if "@" in name:
        raise InputError(
            "An s3:// URL cannot hold credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
        )
    environment = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        yield _bucket(name, environment), key
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise _explained(url, error) from None
        raise FileNotFoundError(2, "No such object", url) from None
    except (BaseError, PermissionError) as error:
        raise _explained(url, error) from None


def _explained(url: str, error: Exception) -> DrDaskError:
    """The reply's own text is left out: it can quote the key and the signature."""
    text = str(error)
    code = re.search(r"<Code>(\w+)</Code>|status code: (\d+ [\w ]+)", text)
    cause = (code[1] or code[2]) if code else redact(text.splitlines()[0])
    if "NoSuchBucket" in text:
        return InputError(f"The bucket of {url} does not exist. Create it, or check AWS_ENDPOINT_URL.")
    if re.search(r"status code: 40[013]|redirect", text):
        return InputError(f"S3 refused {url} ({cause}). Check the AWS credentials and AWS_REGION.")
    return DrDaskError(f"S3 failed for {url} ({cause}). Check AWS_ENDPOINT_URL and the network.")


def _described(found: Any) -> Entry:
    return Entry(found["path"].rpartition("/")[2], False, found["size"], found["e_tag"])


class S3(Backend):
    def filesystem(self, url: str) -> "AbstractFileSystem":
        from obstore.fsspec import FsspecStore

        return FsspecStore("s3", **_options())

    def entry(self, url: str) -> Entry:
        with request(url) as (bucket, key):
            if key:
                with suppress(FileNotFoundError):
                    return _described(bucket.head(key))
            if next(iter(bucket.list(key, chunk_size=1)), None) or not key:
                return Entry(key.rpartition("/")[2], True, 0, "")
            raise FileNotFoundError

    def entries(self, url: str) -> Iterator[Entry]:
        with request(url) as (bucket, key):
            listed = bucket.list_with_delimiter(key)
        yield from (Entry(path.rpartition("/")[2], True, 0, "") for path in listed["common_prefixes"])
        yield from (_described(found) for found in listed["objects"] if found["path"] != key)

    def open(self, url: str) -> IO[bytes]:
        with request(url) as (bucket, key):
            size = bucket.head(key)["size"]
        return io.BufferedReader(_Ranges(url, size), READ_AHEAD_BYTES)

    def read(self, url: str) -> bytes:
        with request(url) as (bucket, key):
            return bytes(bucket.get(key).bytes())

    def upload(self, url: str, content: IO[bytes]) -> None:
        with request(url) as (bucket, key):
            bucket.put(key, content, chunk_size=2**24, max_concurrency=2)

    def swap(self, url: str, content: bytes, stamp: str | None) -> str | None:
        with (
            request(url) as (bucket, key),
            suppress(AlreadyExistsError, PreconditionError, FileNotFoundError),
        ):
            return bucket.put(key, content, mode={"e_tag": stamp} if stamp else "create")["e_tag"]
        return None

    def remove(self, url: str) -> None:
        with request(url) as (bucket, key):
            below = [found["path"] for page in bucket.list(key, chunk_size=1000) for found in page]
            # Receipts lie above the work that they vouch for, and must go first.
            for _, paths in groupby(sorted(below, key=_depth), key=_depth):
                bucket.delete(list(paths))
            if not below:
                with suppress(FileNotFoundError):
                    bucket.delete(key)


def _depth(path: str) -> int:
    return path.count("/")


class _Ranges(io.RawIOBase):
    """An object as a seekable file."""

    def __init__(self, url: str, size: int) -> None:
        self.url, self.size, self.position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument", self.url)
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return bytes(self._next(self.size))

    def _next(self, length: int) -> memoryview:
        start, end = self.position, min(self.position + length, self.size)
        if start >= end:
            return memoryview(b"")
        with request(self.url) as (bucket, key):
            content = memoryview(bucket.get_range(key, start=start, end=end))
        self.position += len(content)
        return content
