"""What a worker of another machine must pass before it does any work."""

import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import islice
from typing import TYPE_CHECKING, Any

from dr_dask.errors import DrDaskError
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from distributed import Client

PACKAGES = ("dr-dask", "dask", "distributed", "numpy", "scipy", "numba", "zarr", "pillow")
DECODERS = ("imagecodecs", "tifffile", "pydicom", "pillow-heif", "torch", "transformers")
"""Compared where both sides have them. A task that needs a missing one says so itself."""
_SAME_SOFTWARE = "Install the same versions on every machine."
_SAME_STORAGE = "Every worker needs it under the same path or URL, with credentials of its own for S3."
_passed: set[str] = set()


@cache
def versions() -> dict[str, str]:
    found = {"Python": "{}.{}".format(*sys.version_info)}
    for name in PACKAGES + DECODERS:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name).partition("+")[0]  # CPU and GPU builds may mix
    return found


def check_scheduler(client: "Client") -> None:
    try:
        found = client.run_on_scheduler(versions)
    except Exception as error:
        raise DrDaskError(f"The scheduler cannot load dr-dask ({error}). {_SAME_SOFTWARE}") from None
    _compare("The scheduler", versions() | found, versions())


def _compare(who: str, found: dict[str, str], here: dict[str, str]) -> None:
    differences = [
        f"{name} {found.get(name, 'missing')} (here: {version})"
        for name, version in here.items()
        if found.get(name, version if name in DECODERS else None) != version
    ]
    if differences:
        raise DrDaskError(f"{who} has {', '.join(differences)}. {_SAME_SOFTWARE}")


@dataclass(frozen=True)
class Preflight:
    """Small enough to go with every task, so that workers that arrive later are checked too."""

    token: str
    versions: dict[str, str]
    source: Location | None
    """A file that the driver can read."""
    beacon: Location | None
    """A file that the driver has just written. It goes with the rest of `scratch`."""

    @classmethod
    def prepare(cls, read: Location | None, write: Location | None) -> "Preflight":
        token = uuid.uuid4().hex
        beacon = write / f"scratch/preflight/{token}" if write else None
        if beacon:
            beacon.write_bytes(token.encode())
        return cls(token, versions(), read and _readable_file(read), beacon)

    def check_workers(self, client: "Client") -> None:
        """Those that are there now."""
        for address, outcome in client.run(self._check_off_loop, on_error="return").items():
            if isinstance(outcome, DrDaskError):
                raise outcome
            if isinstance(outcome, Exception) and not isinstance(outcome, OSError):  # OSError: it has left
                raise DrDaskError(f"Worker {address} cannot load dr-dask ({outcome}). {_SAME_SOFTWARE}")

    async def _check_off_loop(self, dask_worker: Any) -> DrDaskError | None:
        import asyncio

        try:
            await asyncio.to_thread(self.check_worker, dask_worker.address)
        except DrDaskError as error:
            return error  # raising would put a traceback in the log of someone else's worker
        return None

    def check_worker(self, address: str | None = None) -> None:
        """Of the worker with that address, or of the one that runs this task."""
        from distributed import get_worker

        if self.token in _passed:
            return
        address = address or get_worker().address
        _compare(f"Worker {address}", versions(), self.versions)
        attempt = ""
        try:
            if self.source:
                attempt = f"read the source ({self.source})"
                _read_a_byte(self.source)
            if self.beacon:
                attempt = f"see and write the output folder ({self.beacon.parent.parent.parent})"
                self.beacon.write_bytes(self.beacon.read_bytes())
        except (OSError, DrDaskError) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            raise DrDaskError(f"Worker {address} cannot {attempt}: {cause}. {_SAME_STORAGE}") from None
        _passed.add(self.token)


def _read_a_byte(file: Location) -> None:
    with file.open() as reader:
        reader.read(1)


def _readable_file(source: Location) -> Location | None:
    with suppress(OSError):
        files = (source / path for path in source.files()) if source.entry().is_folder else iter([source])
        for file in islice(files, 20):
            with suppress(OSError):
                if file.entry().size:  # a pipe has none, and would block
                    _read_a_byte(file)
                    return file
    return None
