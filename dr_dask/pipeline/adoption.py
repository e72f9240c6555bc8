"""A saved model, taken into this run's folder in the form that fitting gives a new one."""

from dataclasses import replace

from dr_dask.core.magnitudes import SAMPLE
from dr_dask.core.reducers import reducer
from dr_dask.core.space import Space
from dr_dask.core.votes import Ballot
from dr_dask.errors import InputError
from dr_dask.options.study import CodingOptions, ScoreOptions
from dr_dask.pipeline import scales
from dr_dask.pipeline.saved import SavedModel
from dr_dask.stages import coding
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models
from dr_dask.stages.folded import Folded
from dr_dask.stages.results.models import Delivered
from dr_dask.store.receipts import Receipt, save_arrays
from dr_dask.store.schema import Dataset


def adopt(ctx: Context, options: ScoreOptions, saved: SavedModel, new: Dataset) -> tuple[Models, Delivered]:
    """Neighbours vote as the model remembers, unless the options say otherwise."""
    scales.check_new(saved, new.sample(SAMPLE))
    model = None
    if reducer(saved.method).fit or reducer(saved.method).draw:
        model = Receipt(ctx.kept("model", saved.key) / "model.npz")
        if not model.location.exists():
            save_arrays(model.location, **saved.model())
    spaces = (Space(((0, saved.dims),), model, coding=saved.coding()),)
    models = Models(saved.method, saved.key, (saved.dims,), (spaces,), spaces, 0.0, {"solver": "stored"})
    if not saved.is_written:
        own = CodingOptions(scaling=saved.setting["scaling"], metric=saved.setting["metric"])
        [models] = coding.scaled(ctx, own, Folded(saved.dataset), [models]).values()
    delivered = Delivered.of(ctx, saved.dataset, models, 0, saved.precision)
    asked = saved.setting | options.model_dump(include=options.model_fields_set & {"weights", "temperature"})
    if asked["weights"] == "softmax" and asked["metric"] != "cosine":
        raise InputError(
            f"--weights softmax weighs by the cosine, and the model in {saved.folder} is Euclidean. "
            "Give other --weights, or make the model again with --metric cosine."
        )
    vote = options.vote[0] if "vote" in options.model_fields_set else asked["vote"]
    wide, ballot = asked["precision"] == "float64", Ballot(asked["weights"], asked["temperature"])
    return models, replace(delivered, wide=wide, vote=vote, ballot=ballot)
