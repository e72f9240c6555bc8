"""The model and the rows that an output folder holds, for whoever takes them up later."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dr_dask.core.coding import QUANTIZED, Coding
from dr_dask.core.ranges import Ranges
from dr_dask.core.reducers import UNREDUCED, Dim, reducer
from dr_dask.core.space import Arrays
from dr_dask.errors import InputError
from dr_dask.options.commands import FIXED_BY_MODEL
from dr_dask.progress import log
from dr_dask.store import arrays
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.record import Record
from dr_dask.store.schema import MODEL_ARRAYS, Dataset, place_of

_DEFAULT_SETTING = {
    "precision": "float32",
    "metric": "euclidean",
    "vote": 1,
    "weights": "uniform",
    "temperature": 0.07,
}


@dataclass(frozen=True)
class SavedModel:
    folder: Location
    record: Record
    method: str
    dims: int

    @classmethod
    def of(cls, folder: Location, record: Record, method: str | None = None, dims: Dim | None = None) -> Self:
        """The setting that the folder delivers, unless `method` and `dims` name another."""
        if "models" not in record and method != UNREDUCED:
            raise InputError(
                f"{folder} holds no model: `{record['command']}` wrote it. "
                "Give the folder of a run or a reduce. `predict --method none` can search its rows unreduced."
            )
        chosen = method or record["delivered"]["method"]
        if not reducer(chosen).reduces:
            _heed_dims(dims, bool(method), folder, record)
            return cls(folder, record, chosen, record["counts"]["features"])
        if chosen not in record["models"]:
            methods = " or ".join(dict.fromkeys([*record["models"], UNREDUCED]))
            raise InputError(f"{folder} has no {chosen} model. Give --method {methods}.")
        return cls(folder, record, chosen, _dims(chosen, dims, folder, record))

    @property
    def dataset(self) -> Dataset:
        record, counts = self.record, self.record["counts"]
        shape = counts["rows"], counts["features"], record["dtype"], counts["classes"]
        return Dataset(self.folder / record["data"], record["data_key"], *shape, record["recipe"])

    @property
    def setting(self) -> dict[str, Any]:
        """How rows are coded and neighbours vote. What a folder does not say is the default."""
        return (
            _DEFAULT_SETTING
            | self.record.get("delivered", {})
            | {"scaling": self.record.get("scaling", "none")}
        )

    @property
    def precision(self) -> str:
        return self.setting["precision"].replace("float64", "float32")

    @property
    def options(self) -> dict[str, Any]:
        """Those that the model fixes, as run.json gives them."""
        own = {name: self.setting[name] for name in ("scaling", "metric")} | {"precision": [self.precision]}
        return {name: value for name, value in self.record["job"].items() if name in FIXED_BY_MODEL} | own

    @property
    def is_written(self) -> bool:
        """The unreduced rows can be had without a model."""
        return self.method in self.record.get("models", {})

    @property
    def is_delivered(self) -> bool:
        """A prediction's embedding is in another folder's scale and quantizer, so it does not count."""
        own = self.setting.get("method"), self.setting.get("dims")
        return self.is_written and own == (self.method, self.dims)

    @property
    def model_key(self) -> str:
        """The same wherever the model is copied to."""
        if self.is_written:
            return self.record["models"][self.method]["key"]
        return name_for(self.record["data_key"], self.setting["scaling"])

    @property
    def key(self) -> str:
        """A quantizer is fitted to the stored rows, and may be another in a copy."""
        rows = self.record["data_key"] if self.precision in QUANTIZED else None
        return name_for(self.model_key, self.method, self.dims, self.setting, rows)

    def model(self) -> Arrays:
        """Empty where the coordinates are the features."""
        if not (reducer(self.method).fit or reducer(self.method).draw):
            return {}
        names = [n for n in MODEL_ARRAYS if n in ("mean", "components") or (self._place / n).exists()]
        return {n: arrays.read(self._place / n, slice(None if n == "mean" else self.dims)) for n in names}

    def coding(self) -> Coding:
        """In float32, except that the delivered setting has its own precision and quantizer."""
        is_scaled = self.is_written and self.setting["scaling"] != "none"
        scale = arrays.read(self._place / "scale", slice(self.dims)) if is_scaled else None
        coding = Coding(reducer(self.method).unit, scale, self.setting["metric"] == "cosine")
        if self.is_delivered and self.precision in QUANTIZED:
            low, high, mean = (arrays.read(self.results / f"quantizer/{n}") for n in ("low", "high", "mean"))
            coding = replace(coding, ranges=Ranges(np.zeros(0), low, high, mean, np.zeros(0)))
        return replace(coding, precision=self.precision) if self.is_delivered else coding

    def delivered(self) -> arrays.StoredArray | None:
        """The stored rows in this setting, unless the features are as quick or later runs have pruned it."""
        if not self.is_delivered or not (reducer(self.method).reduces or self.precision != "float32"):
            return None
        if not ((location := self.results / "embedding") / "zarr.json").exists():
            return None
        array = arrays.open_array(location)
        return arrays.StoredArray(location, array.shape, str(array.dtype))

    @property
    def results(self) -> Location:
        return self.folder / str(self.record["results"])

    @property
    def _place(self) -> Location:
        return place_of(self.results / self.method, self.method, self.dims)


def _heed_dims(dims: Dim | None, is_named: bool, folder: Location, record: Record) -> None:
    """The method does not reduce, so it has no dimension to choose."""
    features = record["counts"]["features"]
    if dims in (None, features):
        return
    if not is_named:
        reducing = " or ".join(method for method in record["models"] if reducer(method).reduces)
        remedy = f"Add --method {reducing}." if reducing else "Leave --dims out."
        raise InputError(f"{folder} delivers its rows unreduced, so --dims has nothing to choose. {remedy}")
    log.warning("--method none keeps all %s features, whatever --dims says", f"{features:,}")


def _dims(method: str, asked: Dim | None, folder: Location, record: Record) -> int:
    model = record["models"][method]
    if asked is None:
        return record["delivered"]["dims"] if method == record["delivered"]["method"] else model["advised"]
    if str(asked) in model["dims"]:
        return model["dims"][str(asked)]
    if isinstance(asked, int) and reducer(method).nested and asked <= model["components"]:
        return asked
    rules = [dims for dims in model["dims"] if not dims.isdecimal()]
    has = ", ".join(
        [f"any number up to {model['components']}", *rules] if reducer(method).nested else model["dims"]
    )
    raise InputError(
        f"The {method} model in {folder} cannot give --dims {asked}; it has {has}. "
        "Choose from those, or fit again with that --dims."
    )
