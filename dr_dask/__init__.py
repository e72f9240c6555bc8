"""Which dimensionality reduction, at how many dimensions, keeps the nearest neighbours?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dr_dask.errors import AlarmError, BelowError, BusyError, DrDaskError, DriftError, InputError

if TYPE_CHECKING:
    from dr_dask.api import demo, export, ingest, open, plan, predict, reduce, run, status
    from dr_dask.array.classifiers import KNeighborsClassifier, NearestNeighbors
    from dr_dask.array.nearest import nearest
    from dr_dask.array.transformers import LDA, PCA, FactorAnalysis, RandomProjection
    from dr_dask.results import Results

__all__ = [
    "LDA",
    "PCA",
    "AlarmError",
    "BelowError",
    "BusyError",
    "DrDaskError",
    "DriftError",
    "FactorAnalysis",
    "InputError",
    "KNeighborsClassifier",
    "NearestNeighbors",
    "RandomProjection",
    "Results",
    "demo",
    "export",
    "ingest",
    "nearest",
    "open",
    "plan",
    "predict",
    "reduce",
    "run",
    "status",
]

_HOMES = {
    **dict.fromkeys(("LDA", "PCA", "FactorAnalysis", "RandomProjection"), "array.transformers"),
    **dict.fromkeys(("KNeighborsClassifier", "NearestNeighbors"), "array.classifiers"),
    "nearest": "array.nearest",
    "Results": "results",
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that the command does not wait for scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
