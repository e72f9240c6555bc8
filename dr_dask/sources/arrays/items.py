"""Arrays as the rows of a source, with the ids and labels that were saved beside them."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources import hashes, names
from dr_dask.sources.arrays.lazy import HeldArray, LazyArray, Read
from dr_dask.sources.arrays.raw import RawArray
from dr_dask.sources.crew import FEW_ROWS, Crew
from dr_dask.sources.files.reader import COMPRESSED_ROW, ROW, File
from dr_dask.sources.ids import Ids
from dr_dask.sources.images import Unreadable, axes
from dr_dask.sources.labels.assign import grouped, sparing
from dr_dask.sources.patients import Pseudonyms
from dr_dask.sources.shelf import Shelf, Shelved
from dr_dask.store.location import Location

NO_CHUNK = "it has no stored chunk"
ABSENT_REMEDY = (
    "If the array is partly copied or written, finish it. "
    "If it is whole, and omits chunks that hold only its fill value, give --absent-chunks fill."
)
PART_ROWS = 2**17
_ABSENT = -1
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Shard:
    """One array of rows."""

    array: LazyArray
    name: str = "The array"
    stamp: str = ""
    """Changes when the values may have."""
    columns: dict[str, LazyArray] = field(default_factory=dict)
    """What else there is for each row, by its name in the data group."""
    split: str = ""
    normalized: bool = False
    """Its rows have been through --normalize, where that is asked for. A second time would round them."""

    def __post_init__(self) -> None:
        shape = self.array.shape
        if isinstance(self.array, RawArray):
            self.array.refuse_pickle()
        if self.array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} holds values of type {self.array.dtype}, not real numbers. Convert it."
            )
        if len(shape) < 2 or not math.prod(shape):
            raise InputError(
                f"{self.name} has the shape {shape}. Give at least one row of features, as (rows, features), "
                "or images, as (rows, height, width) with or without channels. "
                "If it holds labels, give it as --labels."
            )
        for role, column in self.columns.items():
            if column.shape[:1] != shape[:1] or (role in ("id", "group") and math.prod(column.shape[1:]) > 1):
                raise InputError(
                    f"{self.name} has {shape[0]:,} rows, and {role}s of the shape {column.shape}. "
                    "Save one for each row."
                )


class ArrayPart(NamedTuple):
    """Some rows of one shard."""

    shard: int
    first: int
    rows: int
    saved: LazyArray | Shelved | int
    """The shard's ids, or these rows'; or, where rows are numbered, the shard's first number."""
    stamp: str = ""
    absent: bytes = b""
    is_sequential: bool = False

    def ids(self) -> list[str]:
        start, stop = self.first, self.first + self.rows
        if isinstance(self.saved, int):
            return list(map(str, range(self.saved + start, self.saved + stop)))
        return self.saved.load() if isinstance(self.saved, Shelved) else list(self.saved.texts(start, stop))

    @property
    def bounds(self) -> tuple[str, str]:
        """As a catalog's part has them, but for the rows' places, which unlike their ids never change."""
        name = hashes.of_text(self.stamp)
        return f"{name}/{self.first:012}", f"{name}/{self.first + self.rows - 1:012}"

    def fingerprints(self) -> np.ndarray:
        numbers = np.arange(self.first, self.first + self.rows, dtype=np.uint64)
        return numbers * _ODD + np.uint64(hashes.of_text(self.stamp)) + self._absent()

    def files(self, rows: np.ndarray) -> list[File]:
        """A file's `url` is its shard's number, and its `offset` its row there."""
        sizes, method = (
            np.where(self._absent()[rows], _ABSENT, 0),
            COMPRESSED_ROW if self.is_sequential else ROW,
        )
        places = zip(sizes.tolist(), (self.first + rows).tolist(), strict=True)
        return [File(str(self.shard), size, method, offset) for size, offset in places]

    def _absent(self) -> np.ndarray:
        if not self.absent:
            return np.zeros(self.rows, bool)
        return np.unpackbits(np.frombuffer(self.absent, np.uint8), count=self.rows).view(bool)


@dataclass
class ArrayRows:
    """Shards, one after another. As pictures, they stand in for a catalog of files."""

    shards: list[Shard]
    location: Location | None = None
    """None for an array that only the caller has, which is copied to the store for the workers."""
    recipe: dict[str, Any] = field(default_factory=dict)
    """What the source itself tells of how its rows were made."""
    ragged: bool = False
    """Each row is then a picture of its own size: the bytes of a .npy file, and padding."""

    def __post_init__(self) -> None:
        self.starts = np.cumsum([0, *(shard.array.shape[0] for shard in self.shards)])
        self.rows, self.item_shape = int(self.starts[-1]), self.shards[0].array.shape[1:]
        if odd := next((shard for shard in self.shards if shard.array.shape[1:] != self.item_shape), None):
            raise InputError(
                f"The rows of {odd.name} have the shape {odd.array.shape[1:]}, and those of "
                f"{self.shards[0].name} {self.item_shape}. Choose like arrays with a glob or --key."
            )
        self.features = math.prod(self.item_shape)
        self.dtype = np.result_type(*{shard.array.dtype for shard in self.shards})
        self.source_bytes = self.rows * self.features * self.dtype.itemsize
        self.absent = np.zeros(self.rows, bool)
        self._crew, self._shelved = Crew(), list[Shelved]()

    def has(self, role: str) -> bool:
        return all(role in shard.columns for shard in self.shards)

    def hand_to(self, crew: Crew) -> None:
        """Many ids that only the caller has, or that can only be read from their start, are shelved."""
        self._crew = crew
        if (
            self.rows > FEW_ROWS
            and self.has("id")
            and any(_is_awkward(one.columns["id"]) for one in self.shards)
        ):
            self._shelved = self._shelve("id", list)

    def groups(self) -> list[Shelved] | None:
        """The saved ones, as `Labels.group`."""
        if not self.has("group"):
            return None
        return grouped(self._shelve("group", partial(_pseudonyms, self._crew.pseudonyms)))

    def has_positional_groups(self, job: Job) -> bool:
        """A pattern may meet only the rows' numbers, and a data group names each group by its first row."""
        if job.group_pattern:
            return not self.has("id")
        return "kind" in self.recipe and not (job.labels and job.group_column)

    def _shelve(self, role: str, work: Callable[[list[str]], Any]) -> list[Shelved]:
        """What `work` makes of each part's texts."""
        shares = []
        for column in (shard.columns[role] for shard in self.shards):
            rows = column.shape[0]
            step = rows if _is_awkward(column) else PART_ROWS
            shares += [(column, first, min(first + step, rows)) for first in range(0, rows, step)]
        on_workers = self.rows > FEW_ROWS and not isinstance(shares[0][0], HeldArray)
        made = self._crew.map(f"{role}s", partial(_shelve, self._crew.shelf, work), shares, on_workers)
        return list(chain.from_iterable(made))

    @property
    def ids(self) -> Ids:
        """The saved ids, or the rows' numbers from 0."""
        return Ids(list(self._parts()), self._crew, self.rows > FEW_ROWS)

    def _parts(self) -> Iterator[ArrayPart]:
        shelved, has_ids, has_absent = iter(self._shelved), self.has("id"), self.absent.any()
        for number, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            shard = self.shards[number]
            for first in range(start, stop, PART_ROWS):
                rows, saved = (
                    min(PART_ROWS, stop - first),
                    next(shelved, shard.columns["id"] if has_ids else start),
                )
                absent = np.packbits(self.absent[first : first + rows]).tobytes() if has_absent else b""
                yield ArrayPart(
                    number, first - start, rows, saved, shard.stamp, absent, shard.array.is_sequential
                )

    def shared_folder(self) -> str:
        """Where the ids were the paths of files, what they all begin with, up to a slash."""
        if self.recipe.get("kind") not in ("pixels", "model"):
            return ""
        return names.shared_folder([end.load() for ends in self.ids.scan("ids", _ends) for end in ends])

    @property
    def reader(self) -> Callable[[], "ImageReader"]:
        return partial(ImageReader, [shard.array for shard in self.shards], self.ragged)


def _is_awkward(column: LazyArray) -> bool:
    return isinstance(column, HeldArray) or column.task_rows > PART_ROWS


def _shelve(
    shelf: Shelf, work: Callable[[list[str]], Any], share: tuple[LazyArray, int, int]
) -> list[Shelved]:
    texts = share[0].texts(*share[1:])
    return shelf.put(map(work, iter(lambda: list(islice(texts, PART_ROWS)), [])))


def _pseudonyms(pseudonyms: Pseudonyms, groups: list[str]) -> np.ndarray:
    return sparing(map(cache(pseudonyms), groups))


def _ends(part: ArrayPart) -> tuple[str, str]:
    ids = part.ids()
    return min(ids), max(ids)


class ArrayReader(ExitStack):
    """Reads rows of arrays. The last one stays open."""

    _array: LazyArray | None = None
    _read: Read

    def rows(self, array: LazyArray, start: int, stop: int) -> np.ndarray:
        if array is not self._array:
            self.close()
            self._array, self._read = array, self.enter_context(array.reading())
        return self._read(start, stop)


class ImageReader(ArrayReader):
    """Images one by one, from a block that is read ahead."""

    def __init__(self, arrays: list[LazyArray], ragged: bool) -> None:
        super().__init__()
        self._arrays, self._ragged = arrays, ragged
        self._url, self._first, self._block = "", 0, np.empty(0)

    def read(self, file: File, limit: int = -1) -> np.ndarray:
        if file.size == _ABSENT:
            raise Unreadable(NO_CHUNK)
        if file.url != self._url or not self._first <= file.offset < self._first + len(self._block):
            array = self._arrays[int(file.url)]
            stop = min(file.offset + max(1, array.block_rows // 8), array.shape[0])
            self._url, self._first, self._block = file.url, file.offset, self.rows(array, file.offset, stop)
        image = self._block[file.offset - self._first]
        return np.load(io.BytesIO(image.tobytes())) if self._ragged else axes.channels_last(image)
