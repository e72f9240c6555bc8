"""What a Location does on S3."""

import io
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import IO, Any, TypeVar

from botocore.exceptions import BotoCoreError, ClientError
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError, UnauthenticatedError
from obstore.store import S3Store

from dr_dask.errors import DrDaskError, InputError
from dr_dask.store import aws
from dr_dask.store.backends import Backend, Entry
from dr_dask.store.outages import Outage

T = TypeVar("T")
READ_AHEAD_BYTES = 2**18
_ODD_KEY = re.compile(r"(^|/)\.{0,2}/|(^|/)\.{1,2}$|[\0-\x1f\x7f]")
"""Valid on S3, but not to obstore, which will neither read such a key nor list a folder that holds one."""
_outages: defaultdict[Any, Outage] = defaultdict(Outage)


def _request(
    url: str,
    call: Callable[[S3Store, str], T],
    odd_call: Callable[[Any, str, str], T] | None = None,
    is_upload: bool = False,
) -> T:
    """`call(bucket, key)`, or for odd keys `odd_call(client, name, key)`, through an outage.

    A failure of the service is no OSError, lest it pass for a bad file.
    """
    name, _, key = url.removeprefix("s3://").partition("/")
    if "@" in name:
        raise InputError(
            "An s3:// URL cannot hold credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
        )
    account, is_odd = aws.account(), bool(_ODD_KEY.search(key))
    outage = _outages[account, name]
    while True:
        outage.check()
        started = time.monotonic()
        try:
            found = (
                odd_call(account.client, name, key)
                if is_odd and odd_call
                else call(account.bucket(name, is_upload), key)
            )
        except (
            BaseError,
            BotoCoreError,
            ClientError,
            FileNotFoundError,
            PermissionError,
            ValueError,
        ) as error:
            if odd_call and not is_odd and re.search("empty path segment|illegal character", str(error)):
                is_odd = True
                continue
            failure, may_pass = _explained(url, error)
        else:
            outage.end()
            return found
        if not may_pass:
            outage.end()
            raise failure
        outage.wait(DrDaskError(str(failure)), max(started, time.monotonic() - aws.REQUEST_SECONDS))


def _explained(url: str, error: Exception) -> tuple[Exception, bool]:
    """And whether it may pass. The reply's own text is left out: it can quote the key and the signature."""
    text = str(error)
    if isinstance(error, ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        text = f"<Code>{error.response['Error'].get('Code')}</Code> status code: {status}"
    code = re.search(r"<Code>(\w+)</Code>", text) or re.search(r"status code: (\d+[\w ]*)", text)
    cause = code[1] if code else text.partition("\n")[0].rpartition(" - ")[2]
    if "NoSuchBucket" in text:
        return InputError(f"The bucket of {url} does not exist. Create it, or check AWS_ENDPOINT_URL."), False
    if isinstance(error, FileNotFoundError) or "status code: 404" in text:
        return FileNotFoundError(2, "No such object", url), False
    if isinstance(error, UnauthenticatedError) or re.search(r"status code: (301|40[013])|redirect", text):
        return InputError(f"S3 refused {url} ({cause}). Check the AWS credentials and AWS_REGION."), False
    if isinstance(error, ValueError):
        return InputError(f"Cannot use {url} ({cause})."), False
    may_pass = not re.search(r"status code: (501|4(?!08|29))", text)
    return DrDaskError(f"S3 failed for {url} ({cause}). Check AWS_ENDPOINT_URL and the network."), may_pass


def _described(name: str, found: Any) -> Entry:
    """From either library's description of an object."""
    if "e_tag" in found:
        return Entry(name, False, found["size"], found["e_tag"], found["last_modified"].timestamp())
    size = found.get("Size", found.get("ContentLength"))
    return Entry(name, False, size, found["ETag"], found["LastModified"].timestamp())


def _listed(bucket: S3Store, key: str) -> list[Entry]:
    listed = bucket.list_with_delimiter(key)
    folders = [Entry(path.rpartition("/")[2], True, 0, "") for path in listed["common_prefixes"]]
    files = (found for found in listed["objects"] if found["path"] != key)
    return folders + [_described(found["path"].rpartition("/")[2], found) for found in files]


def _tree(bucket: S3Store, key: str) -> list[Entry]:
    files = (found for page in bucket.list(key, chunk_size=1000) for found in page if found["path"] != key)
    return [_described(found["path"].removeprefix(f"{key}/"), found) for found in files]


def _odd_listed(client: Any, name: str, key: str) -> list[Entry]:
    return _odd_below(client, name, f"{key}/" if key else "", Delimiter="/")


def _odd_tree(client: Any, name: str, key: str) -> list[Entry]:
    return _odd_below(client, name, f"{key}/" if key else "")


def _odd_below(client: Any, name: str, prefix: str, **options: Any) -> list[Entry]:
    """With a delimiter, a listing. No Location can be a folder without a name, so its files stand for it."""
    entries = []
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=name, Prefix=prefix, **options):
        files = (found for found in page.get("Contents", []) if not found["Key"].endswith("/"))
        entries += [_described(found["Key"].removeprefix(prefix), found) for found in files]
        for folder in (found["Prefix"][len(prefix) : -1] for found in page.get("CommonPrefixes", [])):
            if folder:
                entries.append(Entry(folder, True, 0, ""))
            else:
                below = _odd_below(client, name, f"{prefix}/")
                entries += [entry._replace(name=f"/{entry.name}") for entry in below]
    return entries


class S3(Backend):
    def entry(self, url: str) -> Entry:
        name, is_bucket = url.rpartition("/")[2], url.count("/") == 2
        if not is_bucket:
            with suppress(FileNotFoundError):
                return _described(name, self._head(url))
        has_files = _request(
            url,
            lambda bucket, key: [
                _described("", found) for found in next(iter(bucket.list(key, chunk_size=1)), [])
            ],
            _odd_listed,
        )
        if has_files or is_bucket:
            return Entry(name, True, 0, "")
        raise FileNotFoundError(2, "No such object", url)

    def _head(self, url: str) -> Any:
        return _request(
            url,
            lambda bucket, key: bucket.head(key),
            lambda s3, name, key: s3.head_object(Bucket=name, Key=key),
        )

    def entries(self, url: str) -> Iterator[Entry]:
        return iter(_request(url, _listed, _odd_listed))

    def tree(self, url: str) -> Iterator[Entry]:
        return iter(_request(url, _tree, _odd_tree))

    def open(self, url: str) -> IO[bytes]:
        return io.BufferedReader(_Ranges(url, _described("", self._head(url)).size), READ_AHEAD_BYTES)

    def read(self, url: str) -> bytes:
        return _request(
            url,
            lambda bucket, key: bytes(bucket.get(key).bytes()),
            lambda s3, name, key: s3.get_object(Bucket=name, Key=key)["Body"].read(),
        )

    def upload(self, url: str, content: IO[bytes]) -> None:
        def put(bucket: S3Store, key: str) -> None:
            content.seek(0)
            bucket.put(key, content, chunk_size=2**24, max_concurrency=2)

        _request(url, put, is_upload=True)

    def swap(self, url: str, content: bytes, stamp: str | None) -> str | None:
        def put(bucket: S3Store, key: str) -> str | None:
            with suppress(AlreadyExistsError, PreconditionError, FileNotFoundError):
                return bucket.put(key, content, mode={"e_tag": stamp} if stamp else "create")["e_tag"]
            return None

        return _request(url, put)

    def remove(self, url: str) -> None:
        below = sorted((entry.name for entry in self.tree(url)), key=_depth)

        def delete(bucket: S3Store, key: str) -> None:
            # Receipts lie above the work that they vouch for, and must go first.
            for _, paths in groupby(below, key=_depth):
                bucket.delete([f"{key}/{path}" for path in paths])
            if not below:
                with suppress(FileNotFoundError):
                    bucket.delete(key)

        _request(url, delete)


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
        span = f"bytes={start}-{end - 1}"
        content = _request(
            self.url,
            lambda bucket, key: memoryview(bucket.get_range(key, start=start, end=end)),
            lambda s3, name, key: memoryview(s3.get_object(Bucket=name, Key=key, Range=span)["Body"].read()),
        )
        self.position += len(content)
        return content
