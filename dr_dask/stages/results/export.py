"""The embedding as one CSV, Parquet or NumPy file. Workers write it, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_dask.stages.context import Context
from dr_dask.stages.rows import parts
from dr_dask.stages.rows.passes import for_each
from dr_dask.store import arrays, csv_files
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Dataset


def export(ctx: Context, dataset: Dataset, results: Location, folder: Location, kind: str, dims: int) -> None:
    """Only text can be written in parts and joined. The other kinds take one task."""
    rows, file = _Rows(dataset, results / "embedding", dims), folder / f"reduced.{kind}"
    if kind == "csv":
        place = ctx.scratch("export", name_for(results.parent.name))
        parts.write_lines(ctx, file, place, b"", dataset.rows, rows.as_csv)
        return
    write = rows.as_array if kind == "npy" else rows.as_parquet
    for_each(ctx, "export", dataset.rows, write, [file])


@dataclass(frozen=True)
class _Rows:
    dataset: Dataset
    embedding: Location
    dims: int

    def as_array(self, to: Location) -> None:
        array = arrays.open_array(self.embedding)
        with to.writer() as file:
            header = {"descr": np.dtype(array.dtype).str, "fortran_order": False, "shape": array.shape}
            np.lib.format.write_array_header_1_0(file, header)
            for _, values in arrays.stream(self.embedding, 0, array.shape[0]):
                file.write(values.tobytes())

    def as_parquet(self, to: Location) -> None:
        import pyarrow.parquet

        tables = self._tables(slice(0, self.dataset.rows), for_spreadsheets=False)
        first = next(tables)
        with to.writer() as file, pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def as_csv(self, rows: slice) -> Iterator[bytes]:
        import pyarrow.csv

        for number, table in enumerate(self._tables(rows, for_spreadsheets=True)):
            options = pyarrow.csv.WriteOptions(include_header=not (rows.start or number))
            pyarrow.csv.write_csv(table, text := pyarrow.BufferOutputStream(), options)
            yield text.getvalue().to_pybytes()

    def _tables(self, rows: slice, for_spreadsheets: bool) -> Iterator[Any]:
        """Columns: `id`, `label` where there are labels, then `c1`, `c2` and so on."""
        import pyarrow

        dataset = self.dataset
        classes = np.array([*dataset.column("classes").tolist(), ""], object)
        for start, ids in arrays.stream(dataset.location / "id", rows.start, rows.stop):
            texts = {"id": ids}
            if dataset.classes:
                texts["label"] = classes[dataset.column("label", slice(start, start + len(ids)))]
            for first, values in arrays.stream(self.embedding, start, start + len(ids)):
                columns = {
                    name: text[first - start :][: len(values)].tolist() for name, text in texts.items()
                }
                if values.dtype == np.uint8:
                    values = np.unpackbits(values, axis=1, count=self.dims)
                if for_spreadsheets:
                    values = values.astype(np.float32) if values.dtype == np.float16 else values
                    columns = {name: list(map(csv_files.cell, text)) for name, text in columns.items()}
                yield pyarrow.table(columns | {f"c{at}": one for at, one in enumerate(values.T.copy(), 1)})
