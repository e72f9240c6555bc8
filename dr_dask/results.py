"""A published run, for Python."""

import csv
import html
import os
import re
from typing import TYPE_CHECKING, Any

from dr_dask import summary
from dr_dask.errors import InputError
from dr_dask.secrets import redact
from dr_dask.store.location import Location

if TYPE_CHECKING:
    import dask.array
    import pandas
    import zarr

_TEXT_COLUMN = re.compile(r"(id|label|predicted|neighbor|neighbor_label|reason)(_\d+)?")


class Results:
    """What a command left in its output folder. Tables and arrays are read when asked for.

    `record` is run.json, and `path` the folder.
    """

    def __init__(self, path: str | os.PathLike[str], record: dict[str, Any]) -> None:
        self.path, self.record, self._folder = os.fspath(path), record, Location.of(path)

    @property
    def accuracy(self) -> "pandas.DataFrame":
        """accuracy.csv: a row for each method and requested dimension."""
        return self.table("accuracy.csv")

    @property
    def best(self) -> "pandas.DataFrame":
        """best.csv: each method's best setting, then the recommended one."""
        return self.table("best.csv")

    @property
    def timing(self) -> "pandas.DataFrame":
        """timing.csv."""
        return self.table("timing.csv")

    @property
    def predictions(self) -> "pandas.DataFrame":
        """predictions.csv, whole, in memory."""
        return self.table("predictions.csv")

    @property
    def rejected(self) -> "pandas.DataFrame":
        """rejected.csv."""
        return self.table("rejected.csv")

    @property
    def recommended(self) -> dict[str, Any] | None:
        """The recommended row of accuracy.csv, where the command was `run`."""
        return self.record.get("recommended")

    @property
    def data(self) -> "zarr.Group":
        """The data group: `features`, `id`, `label`, `classes`."""
        return self._group("data")

    @property
    def results(self) -> "zarr.Group":
        """The results group: `fold`, `embedding`, and a group for each method."""
        return self._group("results")

    @property
    def embedding(self) -> "dask.array.Array":
        """The reduced rows, (row, component), in the order of `data["id"]`."""
        import dask.array

        array = self.results["embedding"]
        return dask.array.from_array(array, chunks=array.chunks, name=False)  # type: ignore[union-attr]

    def table(self, name: str) -> "pandas.DataFrame":
        """Any of the run's CSV and Parquet files. Ids and labels stay text, as they were written."""
        import pandas

        from dr_dask.store.csv_files import uncell

        tables = [file for file in self.record["files"] if file.endswith((".csv", ".parquet"))]
        if name not in tables:
            raise InputError(
                f"`{self.record['command']}` left no {name} in {self.path}. Its tables: {', '.join(tables)}."
            )
        with self._still(f"{self.record['folder']}/{name}").open() as file:
            if name.endswith(".parquet"):
                return pandas.read_parquet(file)
            header = next(csv.reader([file.readline().decode()]))
            texts = {column: uncell for column in header if _TEXT_COLUMN.fullmatch(column)}
            blanks = {column: [""] for column in header if column not in texts}
            return pandas.read_csv(
                file, names=header, converters=texts, keep_default_na=False, na_values=blanks
            )

    def _group(self, name: str) -> "zarr.Group":
        from dr_dask.store import arrays

        if not self.record[name]:
            raise InputError(f"`{self.record['command']}` left no {name} group in {self.path}.")
        return arrays.open_group(self._still(f"{self.record[name]}/zarr.json").parent)

    def _still(self, path: str) -> Location:
        if not (self._folder / path).exists():
            raise InputError(
                f"{self.path} no longer has {path}. Later runs remove all but the last `keep`; "
                "dr_dask.open gives the latest."
            )
        return self._folder / path

    def __fspath__(self) -> str:
        return self._folder.url

    def __str__(self) -> str:
        return redact(summary.text(self.record, self.path))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        if self.record["command"] != "run":
            return f"<pre>{html.escape(str(self))}</pre>"
        sentences = "".join(f"<p>{html.escape(note)}</p>" for note in self.record["notes"])
        sweep = self.accuracy.pivot_table("accuracy", "used_dims", "method", sort=False).sort_index()
        return (
            f"<p><b>{html.escape(self.record['headline'])}</b></p>{sentences}"
            f"{sweep.to_html(na_rep='', float_format='{:.2f}'.format)}"
            f"<p>Accuracy in percent. The full report is {html.escape(redact(self.path))}/report.html.</p>"
        )
