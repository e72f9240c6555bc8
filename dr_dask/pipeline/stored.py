"""Another output folder's model and rows, as `predict` and `reduce --model` take them up."""

from dataclasses import dataclass, replace
from typing import Any, Self

from dr_dask.errors import InputError
from dr_dask.fitted import Fitted, Sweep
from dr_dask.options.commands import FIXED_BY_MODEL
from dr_dask.options.job import Dim, Job
from dr_dask.progress import log
from dr_dask.stages.context import Context
from dr_dask.stages.ranges import Ranges, ranges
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
        if "models" not in record and job.method != "none":
            raise InputError(
                f"{folder} holds no model: `{record['command']}` wrote it. "
                "Give the folder of a run or a reduce, or --method none to use its rows unreduced."
            )
        method = job.method or record["delivered"]["method"]
        if method == "none":
            _heed_dims(job, folder, record)
            return cls(folder, record, method, record["counts"]["features"])
        if method not in record["models"]:
            methods = " or ".join(dict.fromkeys([*record["models"], "none"]))
            raise InputError(f"{folder} has no {method} model. Give --method {methods}.")
        return cls(folder, record, method, _dims(method, job.dims[0] if job.dims else None, folder, record))

    @property
    def dataset(self) -> Dataset:
        record, counts = self.record, self.record["counts"]
        shape = counts["rows"], counts["features"], record["dtype"], counts["classes"]
        return Dataset(self.folder / record["data"], record["data_key"], *shape, record["recipe"])

    @property
    def model_key(self) -> str:
        """The same wherever the model is copied to."""
        if self._is_written:
            return self.record["models"][self.method]["key"]
        return name_for(self.record["data_key"], self.scaling)

    @property
    def scaling(self) -> str:
        return self.record.get("scaling", "none")

    @property
    def options(self) -> dict[str, Any]:
        """Those that the model fixes, as run.json gives them."""
        return {name: self.record["job"][name] for name in FIXED_BY_MODEL} | {"scaling": self.scaling}

    @property
    def _is_written(self) -> bool:
        """`none` can be had from the rows alone."""
        return self.method in self.record.get("models", {})

    @property
    def key(self) -> str:
        return name_for(self.model_key, self.method, self.dims)

    def adopt(self, ctx: Context) -> tuple[Fitted, Ranges]:
        """The model, copied into this run's folder in the form that fitting gives it."""
        entry, is_scaled = ctx.kept("model", self.key), self.scaling != "none"
        model, scale = None if self.method == "none" else entry / "model.npz", entry / "scale.npz"
        final = (Sweep(model, None, 0, ((0, self.dims),)),)
        fitted = Fitted(self.method, self.key, (self.dims,), (), final, 0.0, {"solver": "stored"})
        if not self._is_written:
            scaling = replace(ctx, job=ctx.job.model_copy(update={"scaling": self.scaling}))
            return fitted, ranges(scaling, self.dataset, None, "", [fitted])
        place = place_of(self.folder / self.record["results"] / self.method, self.method, self.dims)
        if model and not model.exists():
            names = {"components"} | {"explained_variance"} & {found.name for found in place.entries()}
            parts = {name: arrays.read(place / name, slice(self.dims)) for name in sorted(names)}
            save_arrays(model, mean=arrays.read(place / "mean"), **parts)
        if is_scaled and not scale.exists():
            save_arrays(scale, scale=arrays.read(place / "scale", slice(self.dims))[None])
        return fitted, {model: scale} if is_scaled else {}


def _heed_dims(job: Job, folder: Location, record: dict[str, Any]) -> None:
    """The method is `none`, which has no dimension to choose."""
    features = record["counts"]["features"]
    if job.dims in (None, (features,)):
        return
    if not job.method:
        reducing = " or ".join(method for method in record["models"] if method != "none")
        remedy = f"Add --method {reducing}." if reducing else "Leave --dims out."
        raise InputError(f"{folder} delivers its rows unreduced, so --dims has nothing to choose. {remedy}")
    log.warning("--method none keeps all %s features, whatever --dims says", f"{features:,}")


def _dims(method: str, asked: Dim | None, folder: Location, record: dict[str, Any]) -> int:
    model = record["models"][method]
    if asked is None:
        return record["delivered"]["dims"] if method == record["delivered"]["method"] else model["advised"]
    if str(asked) in model["dims"]:
        return model["dims"][str(asked)]
    if isinstance(asked, int) and is_nested(method) and asked <= model["components"]:
        return asked
    rules = [dims for dims in model["dims"] if not dims.isdecimal()]
    has = ", ".join(
        [f"any number up to {model['components']}", *rules] if is_nested(method) else model["dims"]
    )
    raise InputError(
        f"The {method} model in {folder} cannot give --dims {asked}; it has {has}. "
        "Choose from those, or fit again with that --dims."
    )
