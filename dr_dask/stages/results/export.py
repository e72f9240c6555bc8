"""The embedding as one CSV, Parquet or NumPy file, streamed a chunk at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dr_dask.store import arrays, csv_files
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset


def export(dataset: Dataset, results: Location, folder: Location, kind: str, dims: int) -> None:
    if kind == "npy":
        _as_array(results / "embedding", folder / "reduced.npy")
    else:
        _as_table(dataset, results, folder, kind, dims)


def _as_array(embedding: Location, to: Location) -> None:
    array = arrays.open_array(embedding)
    with to.writer() as file:
        header = {"descr": np.dtype(array.dtype).str, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for _, values in arrays.stream(embedding, 0, array.shape[0]):
            file.write(values.tobytes())


def _as_table(dataset: Dataset, results: Location, folder: Location, kind: str, dims: int) -> None:
    """Columns: `id`, `label` where there are labels, then `c1`, `c2` and so on."""
    import pyarrow.csv
    import pyarrow.parquet

    tables = _tables(dataset, results / "embedding", dims, for_spreadsheets=kind == "csv")
    first = next(tables)
    opening = pyarrow.csv.CSVWriter if kind == "csv" else pyarrow.parquet.ParquetWriter
    with (folder / f"reduced.{kind}").writer() as file, opening(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _tables(dataset: Dataset, embedding: Location, dims: int, for_spreadsheets: bool) -> Iterator[Any]:
    import pyarrow

    classes = np.array([*dataset.column("classes").tolist(), ""], object)
    for start, ids in arrays.stream(dataset.location / "id", 0, dataset.rows):
        texts = {"id": ids}
        if dataset.classes:
            texts["label"] = classes[dataset.column("label", slice(start, start + len(ids)))]
        for first, values in arrays.stream(embedding, start, start + len(ids)):
            columns = {name: text[first - start :][: len(values)].tolist() for name, text in texts.items()}
            if values.dtype == np.uint8:
                values = np.unpackbits(values, axis=1, count=dims)
            if for_spreadsheets:
                values = values.astype(np.float32) if values.dtype == np.float16 else values
                columns = {name: list(map(csv_files.cell, text)) for name, text in columns.items()}
            yield pyarrow.table(columns | {f"c{at}": column for at, column in enumerate(values.T.copy(), 1)})
