"""Clean rows of delimited text, parsed by Arrow on two threads: several times as fast as cell by cell."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dr_dask.sources.tables.table import Batch, Numeric, Table

THREADS = 2
CHUNK_CHARACTERS = 2**21
CHARACTERS_PER_COLUMN = 2**16
"""In a narrow table, the text that goes with each row would outweigh its numbers."""


def batches(
    text: io.TextIOBase,
    first: int,
    table: Table,
    numeric: Numeric,
    by_cell: Callable[[Iterator[str], int], Iterator[Batch]],
) -> Iterator[Batch]:
    """The rest of `text`, from line `first`. From the first chunk that is not clean, `by_cell` reads on."""
    parse = _Parser(table, numeric)
    size = min(CHUNK_CHARACTERS, CHARACTERS_PER_COLUMN * len(table.columns))
    chunks = iter(lambda: text.read(size) + text.readline(), "")
    pending: deque[tuple[str, Future[Any]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        while True:
            pending.extend(
                (chunk, pool.submit(parse, chunk)) for chunk in islice(chunks, THREADS + 1 - len(pending))
            )
            if not pending or (parsed := pending[0][1].result()) is None:
                break
            pending.popleft()
            columns, values = parsed
            yield Batch(columns, range(first, first + len(values)), features=values)
            first += len(values)
    yield from by_cell(chain(*(io.StringIO(chunk) for chunk, _ in pending), text), first)


class _Parser:
    def __init__(self, table: Table, numeric: Numeric) -> None:
        self.separator, self.numeric = table.separator, list(numeric.positions)
        names = list(map(str, range(len(table.columns))))
        self.texts = sorted({*range(len(names))} - {*self.numeric})
        texts = {names[at]: pa.string() for at in self.texts}
        self.options = (
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
            pyarrow.csv.ParseOptions(delimiter=table.separator),
        )
        self.as_floats = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float64()) | texts,
            null_values=["", "?", "NA"],
            decimal_point=numeric.decimal or ("," if table.separator == ";" else "."),
        )
        self.as_whole = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.int16()) | texts, null_values=[]
        )
        self.is_whole = not numeric.decimal
        """Pixels and counts are parsed sooner as integers, until a cell is none."""

    def _read(self, chunk: str, content: bytes) -> tuple[Any, np.ndarray]:
        is_hex = ("x" in chunk and "0x" in chunk) or ("X" in chunk and "0X" in chunk)  # Arrow would take it
        is_whole = self.is_whole and not is_hex
        try:
            convert = self.as_whole if is_whole else self.as_floats
            (batch,) = pyarrow.csv.read_csv(pa.py_buffer(content), *self.options, convert).to_batches()
        except ValueError:
            if not is_whole:
                raise
            self.is_whole = False
            return self._read(chunk, content)
        return batch, batch.select(self.numeric).to_tensor(null_to_nan=not is_whole).to_numpy()

    def __call__(self, chunk: str) -> tuple[list[Any], np.ndarray] | None:
        """The columns and the features; None unless each line is a row, read as cell by cell it would be."""
        if '"' in chunk and (chunk.count('"') % 2 or f'{self.separator} "' in chunk or '\n "' in chunk):
            return None
        content = chunk.encode()
        try:
            batch, values = self._read(chunk, content)
        except ValueError:
            return None
        lines = np.count_nonzero(np.frombuffer(content, np.uint8)[:-1] == ord("\n")) + 1
        if len(values) != lines or np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any():
            return None
        columns: dict[int, Any] = dict(zip(self.numeric, values.T, strict=True))
        columns |= {at: batch.column(at).to_pylist() for at in self.texts}
        return [columns[at] for at in range(len(columns))], values
