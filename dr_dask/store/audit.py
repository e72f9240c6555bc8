"""Whether a published Zarr group is still whole, for a rerun that would otherwise not read it."""

import re

from dr_dask.errors import DamagedError
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json

READ_BYTES = 256 * 2**20
"""Chunks are checked by their sizes, and by their checksums too while the group is smaller than this."""
_OBJECT = re.compile(r"(.*/)?(zarr\.json|c(/\d+)+)")


def inventory(group: Location) -> list[int]:
    """How many objects the group has, and their bytes."""
    sizes = _sizes(group)
    return [len(sizes), sum(sizes.values())]


def audit(group: Location, expected: list[int]) -> None:
    from dr_dask.store import arrays

    sizes = _sizes(group)
    if [len(sizes), sum(sizes.values())] != expected:
        raise DamagedError(f"{group}")
    for path in sizes if expected[1] <= READ_BYTES else ():
        if path.endswith(".json"):
            load_json(group / path)
        elif not arrays.is_intact((group / path).read_bytes()):
            raise DamagedError(f"{group}/{path}")


def _sizes(group: Location) -> dict[str, int]:
    return {entry.name: entry.size for entry in group.tree() if _OBJECT.fullmatch(entry.name)}
