"""The embedding as one CSV or Parquet file, streamed a chunk at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dr_dask.store import arrays, csv_files
from dr_dask.store.location import Location
from dr_dask.store.schema import Dataset


def export(dataset: Dataset, results: Location, folder: Location, kind: str) -> None:
    """Columns: `id`, `label` where there are labels, then `c1`, `c2` and so on."""
    import pyarrow.csv
    import pyarrow.parquet

    tables = _tables(dataset, results / "embedding", for_spreadsheets=kind == "csv")
    first = next(tables)
    opening = pyarrow.csv.CSVWriter if kind == "csv" else pyarrow.parquet.ParquetWriter
    with (folder / f"reduced.{kind}").writer() as file, opening(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _tables(dataset: Dataset, embedding: Location, for_spreadsheets: bool) -> Iterator[Any]:
    import pyarrow

    classes = np.array([*dataset.column("classes").tolist(), ""], object)
    for start, ids in arrays.stream(dataset.location / "id", 0, dataset.rows):
        texts = {"id": ids}
        if dataset.classes:
            texts["label"] = classes[dataset.column("label", slice(start, start + len(ids)))]
        for first, values in arrays.stream(embedding, start, start + len(ids)):
            columns = {name: text[first - start :][: len(values)].tolist() for name, text in texts.items()}
            if for_spreadsheets:
                columns = {name: list(map(csv_files.cell, text)) for name, text in columns.items()}
            yield pyarrow.table(columns | {f"c{at}": column for at, column in enumerate(values.T.copy(), 1)})
