"""Numbers that stand for patients in the cache.

They are keyed with a secret that stays in the user's home, so the output folder alone tests no guess.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

from dr_dask.store.location import Location

SECRET_BYTES = 32


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)

    @classmethod
    def of(cls, out: Location | None) -> Self:
        """Each output folder has a key of its own, so that two cannot be linked."""
        if out is None:
            return cls(b"")
        home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        secret = _secret(Path(home, "dr-dask", "secret"))
        return cls(hashlib.blake2b(os.fsencode(out.url), key=secret).digest())

    def __call__(self, name: str | None) -> int:
        """0 where there is no name."""
        if not name:
            return 0
        digest = hashlib.blake2b(name.encode(errors="surrogatepass"), key=self.key, digest_size=8)
        return int.from_bytes(digest.digest())

    @property
    def id(self) -> int:
        """Pseudonyms can be compared only where this is equal."""
        return self("\0")


@cache
def _secret(file: Path) -> bytes:
    """One that cannot be saved serves this process, and the next run reads its patients' files again."""
    with suppress(OSError):
        if len(secret := file.read_bytes()) == SECRET_BYTES:
            return secret
    secret = os.urandom(SECRET_BYTES)
    with suppress(OSError):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        Location.of(file).write_bytes(secret)
    return secret
