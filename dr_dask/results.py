"""A published run, for Python."""

import csv
import html
import os
import re
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from dr_dask import news, summary
from dr_dask.errors import InputError
from dr_dask.secrets import redact
from dr_dask.store.csv_files import uncell
from dr_dask.store.location import Location
from dr_dask.store.record import Record

if TYPE_CHECKING:
    import dask.array
    import pandas
    import zarr
    from matplotlib.axes import Axes

    from dr_dask.lookup import Lookup
    from dr_dask.pipeline.saved import SavedModel

_LABEL_COLUMN = re.compile(r"(label|predicted|neighbor_label|suggested)(_\d+)?")
_TEXT_COLUMN = re.compile(rf"{_LABEL_COLUMN.pattern}|(id|neighbor|twin|reason|before|after)(_\d+)?")


class Results:
    """What a command left in its output folder. Tables and arrays are read when asked for.

    `record` is run.json, and `path` the folder.
    """

    def __init__(self, path: str | os.PathLike[str], record: Record) -> None:
        self.path, self.record, self._folder = os.fspath(path), record, Location.of(path)

    @property
    def accuracy(self) -> "pandas.DataFrame":
        """accuracy.csv: a row for each method and requested dimension."""
        return self.table("accuracy.csv")

    @property
    def fidelity(self) -> "pandas.DataFrame":
        """fidelity.csv: the recall of each method, dimension and precision."""
        return self.table("fidelity.csv")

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
    def changes(self) -> "pandas.DataFrame":
        """changes.csv: the rows that were added, removed, replaced or relabelled since the run before."""
        return self.table("changes.csv")

    @property
    def recommended(self) -> dict[str, Any] | None:
        """The recommended row of accuracy.csv or fidelity.csv, where the command was `run`."""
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

    @cached_property
    def model(self) -> "Lookup":
        """The delivered model, in this process: `transform(x)`, `kneighbors(x, k)` and `predict(x)`."""
        from dr_dask.lookup import Lookup

        return Lookup(self._saved())

    def export(self, file: str | os.PathLike[str]) -> str:
        """Write the delivered model by the file's extension: .npz, .onnx or .faiss. Returns its path."""
        from dr_dask.exports import export

        return export(self._saved(), Location.of(file))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Accuracy against dimension; or recall against bytes, where the recommendation rests on that."""
        from matplotlib import pyplot

        from dr_dask.report import curves

        record = self.record
        if record["command"] != "run":
            raise InputError(
                f"`{record['command']}` compared no settings, so there is nothing to plot. Use `run`."
            )
        ax, chosen = ax or pyplot.subplots()[1], record["recommended"]
        if "fidelity" in record:
            curves.recall(
                ax, record["fidelity"], chosen, record["reaches_target"], record["job"]["target_recall"]
            )
        else:
            curves.accuracy(
                ax, record["accuracy"], chosen, record["beats_guessing"], record["guess"]["accuracy"]
            )
        ax.legend()
        return ax

    def table(self, name: str) -> "pandas.DataFrame":
        """Any of the run's CSV and Parquet files, such as "suspects". Labels keep their own type."""
        import pandas

        from dr_dask.labels import in_own_type

        tables = [file for file in self.record["files"] if file.endswith((".csv", ".parquet"))]
        if not (named := [file for file in tables if name in (file, file.rpartition(".")[0])]):
            raise InputError(
                f"`{self.record['command']}` left no {name} in {self.path}. Its tables: {', '.join(tables)}."
            )
        with self._still(f"{self.record['folder']}/{named[0]}").open() as file:
            frame = pandas.read_parquet(file) if named[0].endswith(".parquet") else _read_csv(file)
        own = self.record["recipe"].get("label_dtype", "str")
        for column in filter(_LABEL_COLUMN.fullmatch, frame.columns):
            dtype = own if column == "label" else self.record.get("label_dtype", own)
            if dtype != "str":
                names = [one for one in frame[column].unique() if one]
                frame[column] = frame[column].map(dict(zip(names, in_own_type(names, dtype), strict=True)))
        return frame

    def _saved(self) -> "SavedModel":
        from dr_dask.pipeline.saved import SavedModel

        if "models" in self.record:
            self._still(f"{self.record['results']}/zarr.json")
        return SavedModel.of(self._folder, self.record)

    def _group(self, name: str) -> "zarr.Group":
        from dr_dask.store import arrays

        if not (path := self.record.get(name)):
            raise InputError(f"`{self.record['command']}` left no {name} group in {self.path}.")
        return arrays.open_group(self._still(f"{path}/zarr.json").parent)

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
        changes = news.sentences(found) if (found := self.record.get("changes")) else []
        sentences = "".join(f"<p>{html.escape(note)}</p>" for note in [*self.record["notes"], *changes])
        sweeps = [_sweep(self.record["fidelity"], "recall")] if "fidelity" in self.record else []
        sweeps += [_sweep(self.record["accuracy"], "accuracy")] if "accuracy" in self.record else []
        return (
            f"<p><b>{html.escape(self.record['headline'])}</b></p>{sentences}{''.join(sweeps)}"
            f"<p>The full report is {html.escape(redact(self.path))}/report.html.</p>"
        )


def _sweep(rows: list[dict[str, Any]], score: str) -> str:
    import pandas

    frame = pandas.DataFrame(rows)
    varying = [name for name in ("precision", "vote") if name in frame and frame[name].nunique() > 1]
    table = frame.pivot_table(score, "used_dims", ["method", *varying], sort=False).sort_index()
    return f"{table.to_html(na_rep='', float_format='{:.2f}'.format)}<p>{score.capitalize()} in percent.</p>"


def _read_csv(file: IO[bytes]) -> "pandas.DataFrame":
    import pandas

    header = next(csv.reader([file.readline().decode()]))
    texts = {column: uncell for column in header if _TEXT_COLUMN.fullmatch(column)}
    blanks = {column: [""] for column in header if column not in texts}
    return pandas.read_csv(file, names=header, converters=texts, keep_default_na=False, na_values=blanks)
