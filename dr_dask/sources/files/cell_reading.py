"""Images in the cells of Parquet and Arrow files, as Hugging Face's `datasets` saves them.

A file is read a part at a time: a row group of Parquet, or a record batch of Arrow.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dr_dask.store.location import Location

BATCH_BYTES = 4 * 2**20
PAGE_ROWS = 1024
"""pyarrow ends a page only after so many values, however large they are."""
_ARROW_FILE = b"ARROW1\0\0"


class ParquetImages:
    def __init__(self, stream: Any) -> None:
        # With a buffer, a column is read page by page and not whole.
        self._file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        self.schema = self._file.schema_arrow

    def parts(self, column: str) -> Iterator[tuple[int, int, list[str | None], list[bool]]]:
        """For each part: its place, the images' bytes, each row's path, and whether that is all it has."""
        leaves = [leaf.path for leaf in self._file.schema]
        content = leaves.index(self._leaf(column))
        for part in range(self._file.num_row_groups):
            group = self._file.metadata.row_group(part)
            paths: list[str | None] = [None] * group.num_rows
            bare = [False] * group.num_rows
            if f"{column}.path" in leaves:
                read = self._file.read_row_group(part, [f"{column}.path"], use_threads=False)
                paths = _field(read.column(0).combine_chunks(), "path").to_pylist()
            chunk = group.column(content)
            if chunk.is_stats_set and chunk.statistics.null_count:
                bare = [not cell.is_valid for cells in self.cells(column, part) for cell in cells]
            yield part, chunk.total_uncompressed_size, paths, bare

    def held_bytes(self, column: str) -> int:
        """A page is held twice, as stored and decompressed. A dictionary stays, and is held twice too."""
        at = [leaf.path for leaf in self._file.schema].index(self._leaf(column))
        chunks = (self._file.metadata.row_group(part).column(at) for part in range(self._file.num_row_groups))
        return max(map(_held_bytes, chunks), default=0)

    def cells(self, column: str, part: int) -> Iterator[Any]:
        """The images of a part, in arrays of a bounded size."""
        group = self._file.metadata.row_group(part)
        rows = max(1, min(256, BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)))
        batches = self._file.iter_batches(rows, [part], [self._leaf(column)], use_threads=False)
        return (_field(batch.column(0), "bytes") for batch in batches)

    def column(self, column: str) -> Iterator[Any]:
        return (cells for part in range(self._file.num_row_groups) for cells in self.cells(column, part))

    def _leaf(self, column: str) -> str:
        return f"{column}.bytes" if pa.types.is_struct(self.schema.field(column).type) else column


def _held_bytes(chunk: Any) -> int:
    size = chunk.total_uncompressed_size
    if chunk.has_dictionary_page:
        dictionary = chunk.data_page_offset - chunk.dictionary_page_offset
        return 2 * dictionary + min(2 * dictionary, max(dictionary, size - dictionary))
    return 2 * size * min(PAGE_ROWS, chunk.num_values) // max(1, chunk.num_values)


class ArrowImages:
    """Arrow's file format is its stream format with a mark in front and an index behind."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._start = stream, len(_ARROW_FILE) if stream.read(8) == _ARROW_FILE else 0
        self.schema = self._reader().schema

    def parts(self, column: str) -> Iterator[tuple[int, int, list[str | None], list[bool]]]:
        reader = self._reader()
        part = self._stream.tell()
        for batch in reader:
            cells, content = batch.column(column), _field(batch.column(column), "bytes")
            has_paths = pa.types.is_struct(cells.type) and "path" in cells.type.names
            paths = _field(cells, "path").to_pylist() if has_paths else [None] * len(cells)
            after = self._stream.tell()
            yield part, after - part, paths, content.is_null().to_pylist()
            part = after

    def cells(self, column: str, part: int) -> Iterator[Any]:
        reader = self._reader()
        if part != self._stream.tell() and any(pa.types.is_dictionary(kind) for kind in self.schema.types):
            reader.read_next_batch()  # the dictionaries come with the first
        self._stream.seek(part)
        yield _field(reader.read_next_batch().column(column), "bytes")

    def column(self, column: str) -> Iterator[Any]:
        return (_field(batch.column(column), "bytes") for batch in self._reader())

    def _reader(self) -> Any:
        self._stream.seek(self._start)
        return pa.ipc.open_stream(self._stream)


ImageTable = ParquetImages | ArrowImages


@contextmanager
def opened(location: Location) -> Iterator[ImageTable]:
    """Raises pyarrow's errors. A local Arrow file is mapped, so only the cells that are used are read."""
    is_arrow = location.name.lower().endswith((".arrow", ".feather"))
    with pa.memory_map(location.url) if is_arrow and location.is_local else location.open() as stream:
        yield ArrowImages(stream) if is_arrow else ParquetImages(stream)


def declared_types(schema: Any) -> dict[str, str]:
    """What `datasets` calls each column: Image, Audio, ClassLabel and so on."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    features = info.get("features") or {}
    return {name: kind["_type"] for name, kind in features.items() if "_type" in kind}


def _field(cells: Any, name: str) -> Any:
    return cells.flatten()[cells.type.get_field_index(name)] if pa.types.is_struct(cells.type) else cells


class CellReader:
    """The images of one file by their rows. Within a part, only reading onwards is cheap."""

    def __init__(self, table: ImageTable, column: str) -> None:
        self._table, self._column = table, column
        self._part, self._first = -1, 0
        self._cells: Any = []
        self._rest: Iterator[Any] = iter(())

    def read(self, part: int, row: int) -> bytes:
        try:
            if part != self._part or row < self._first:
                self._part, self._first, self._cells = part, 0, []
                self._rest = self._table.cells(self._column, part)
            while row >= self._first + len(self._cells):
                self._first, self._cells = self._first + len(self._cells), next(self._rest)
        except StopIteration:
            raise EOFError("it changed after it was listed") from None
        return self._cells[row - self._first].as_py() or b""
