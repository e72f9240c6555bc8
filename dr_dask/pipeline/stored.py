"""Another output folder's model and rows, as `predict` and `reduce --model` take them up."""

from dataclasses import dataclass
from typing import Any, Self

from dr_dask.errors import InputError
from dr_dask.fitted import Fitted, Sweep
from dr_dask.job import Dim, Job
from dr_dask.stages.context import Context
from dr_dask.stages.ranges import Ranges
from dr_dask.stages.results.models import is_nested, place_of
from dr_dask.store import arrays, history
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for, save_arrays
from dr_dask.store.schema import Dataset


@dataclass(frozen=True)
class Stored:
    folder: Location
    record: dict[str, Any]
    method: str
    dims: int

    @classmethod
    def of(cls, job: Job) -> Self:
        """The setting that the job's model folder delivers, unless --method and --dims name another."""
        assert job.model
        folder = Location.of(job.model)
        record = history.published(folder)
        if "models" not in record:
            raise InputError(
                f"{folder} holds no model: `{record['command']}` wrote it. Give that of a run or a reduce."
            )
        method = job.method or record["delivered"]["method"]
        if method == "none":
            return cls(folder, record, method, record["counts"]["features"])
        if method not in record["models"]:
            raise InputError(
                f"{folder} has no {method} model. Give --method {' or '.join(record['models'])}."
            )
        return cls(folder, record, method, _dims(method, job.dims[0] if job.dims else None, folder, record))

    @property
    def dataset(self) -> Dataset:
        record, counts = self.record, self.record["counts"]
        shape = counts["rows"], counts["features"], record["dtype"], counts["classes"]
        return Dataset(self.folder / record["data"], record["data_key"], *shape, record["recipe"])

    @property
    def model_key(self) -> str:
        """The same wherever the model is copied to."""
        return self.record["models"].get(self.method, {}).get("key", "")

    @property
    def key(self) -> str:
        return name_for(self.model_key, self.method, self.dims)

    def adopt(self, ctx: Context) -> tuple[Fitted, Ranges]:
        """The model, copied into this run's folder in the form that fitting gives it."""
        entry, is_scaled = (
            ctx.kept("model", self.key),
            bool(self.model_key) and self.record["scaling"] != "none",
        )
        place = place_of(self.folder / self.record["results"] / self.method, self.method, self.dims)
        model, scale, leading = (
            None if self.method == "none" else entry / "model.npz",
            entry / "scale.npz",
            slice(self.dims),
        )
        if model and not model.exists():
            names = {"components"} | {"explained_variance"} & {found.name for found in place.entries()}
            parts = {name: arrays.read(place / name, leading) for name in sorted(names)}
            save_arrays(model, mean=arrays.read(place / "mean"), **parts)
        if is_scaled and not scale.exists():
            save_arrays(scale, scale=arrays.read(place / "scale", leading)[None])
        final = (Sweep(model, None, 0, ((0, self.dims),)),)
        fitted = Fitted(self.method, self.key, (self.dims,), (), final, 0.0, {"solver": "stored"})
        return fitted, {model: scale} if is_scaled else {}


def _dims(method: str, asked: Dim | None, folder: Location, record: dict[str, Any]) -> int:
    model = record["models"][method]
    if asked is None:
        return record["delivered"]["dims"] if method == record["delivered"]["method"] else model["advised"]
    if str(asked) in model["dims"]:
        return model["dims"][str(asked)]
    if isinstance(asked, int) and is_nested(method) and asked <= model["components"]:
        return asked
    has = f"up to {model['components']}" if is_nested(method) else ", ".join(model["dims"])
    raise InputError(f"The {method} model in {folder} cannot give --dims {asked}; it has {has}.")
