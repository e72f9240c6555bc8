"""Small stored results, each named for the inputs and options that made it.

A receipt that exists is finished work. Whoever writes one under a given name writes the same thing, so a late
write by a dead run's task is harmless.
"""

import hashlib
import io
import json
import threading
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.errors import DamagedError
from dr_dask.store.location import Location

PARSING = threading.Lock()
"""NumPy reads an array's header with `ast`, which before Python 3.11.8 can fail in two threads at once."""


def name_for(*parts: Any) -> str:
    """A short name that changes when any of these JSON values does."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=10).hexdigest()


def save_arrays(location: Location, **arrays: Any) -> None:
    with location.writer() as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(location: Location, prefix: str = "") -> dict[str, np.ndarray]:
    """The saved arrays whose names begin with `prefix`, checked against the archive's checksums."""
    try:
        file = location.open() if prefix or location.is_local else io.BytesIO(location.read_bytes())
        with file, np.load(file, allow_pickle=False) as archive, PARSING:
            return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
    except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError, NotImplementedError) as error:
        raise DamagedError(location.url) from error


@dataclass(frozen=True)
class Receipt:
    """Saved arrays, to be loaded by whoever needs them."""

    location: Location

    def load(self, prefix: str = "") -> dict[str, np.ndarray]:
        return load_arrays(self.location, prefix)


def save_json(location: Location, value: Any) -> None:
    location.write_bytes(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def load_json(location: Location) -> Any:
    """The saved value, or None where there is no such file."""
    try:
        return json.loads(location.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise DamagedError(location.url) from error
