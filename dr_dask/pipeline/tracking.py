"""Comparing a run with the published one: its rows before the stages, and its results after them."""

from dataclasses import dataclass, field, replace
from typing import Any

from dr_dask.core.changes import LISTED
from dr_dask.core.reducers import PRINCIPAL, reducer
from dr_dask.findings import Card
from dr_dask.options.job import Job
from dr_dask.pipeline.saved import SavedModel
from dr_dask.stages.changes.drift import COORDINATES, Probe, Unfamiliar
from dr_dask.stages.changes.matching import Matching
from dr_dask.stages.changes.versions import Versions
from dr_dask.stages.context import Context
from dr_dask.stages.inspect import galleries
from dr_dask.store import folder
from dr_dask.store.location import Location
from dr_dask.store.receipts import Receipt, name_for, save_arrays
from dr_dask.store.record import Record, collection_of
from dr_dask.store.schema import Dataset

SHOWN = 24


@dataclass
class Compared:
    """What is known of the rows. `found` goes into run.json's `changes`."""

    found: dict[str, Any] = field(default_factory=dict)
    cards: list[Card] = field(default_factory=list)


def matching(ctx: Context, previous: Record, new: Dataset) -> Matching | None:
    """None where the published rows are gone."""
    place = ctx.out / collection_of(previous)
    if not (stored := folder.read(place / "zarr.json").get("attributes")):
        return None
    old = Dataset(place, place.name, **stored["sizes"], recipe=stored["recipe"])
    return Matching.of(ctx, Versions(old, new))


def compare(ctx: Context, job: Job, command: str, previous: Record, new: Dataset, to: Location) -> Compared:
    """Writes changes.csv and unfamiliar.csv in the run's folder `to`."""
    if not (matched := matching(ctx, previous, new)):
        return Compared(dict.fromkeys(LISTED))
    matched.write(to / "changes.csv")
    counts = matched.counts()
    fresh, remade = counts.pop("fresh"), matched.versions.remade
    compared = Compared(counts | {"remade": remade})
    if fresh and not remade and command != "ingest":
        name = name_for(previous["results"])
        probe = Probe(matched, _model(ctx, previous, matched.listed.folder / name), _folds(ctx, previous))
        drift, unfamiliar = probe.run(ctx, name, fresh, to / "unfamiliar.csv")
        compared.found["drift"] = {name: _rounded(value) for name, value in drift._asdict().items()}
        if command == "run" and job.audit and not job.anonymous:
            compared.cards = _cards(ctx, job, new, unfamiliar)
    return compared


def _rounded(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _has_results(ctx: Context, previous: Record, array: str = "") -> bool:
    return bool(previous["results"]) and (ctx.out / f"{previous['results']}/{array}zarr.json").exists()


def _folds(ctx: Context, previous: Record) -> Location | None:
    return ctx.out / f"{previous['results']}/fold" if _has_results(ctx, previous, "fold/") else None


def _model(ctx: Context, previous: Record, place: Location) -> Receipt | None:
    """PCA where it was fitted, since it follows the rows most closely. Else the delivered model.

    One that saw the labels sets the old rows' classes further apart than any new rows', which is no drift.
    """
    if not _has_results(ctx, previous):
        return None
    saved = SavedModel.of(ctx.out, previous, PRINCIPAL if PRINCIPAL in previous["models"] else None)
    if reducer(saved.method).uses_labels:
        return None
    if reducer(saved.method).nested:
        saved = replace(saved, dims=min(COORDINATES, previous["models"][saved.method]["components"]))
    if not (model := saved.model()):
        return None
    save_arrays(place / "model.npz", **model)
    return Receipt(place / "model.npz")


def _cards(ctx: Context, job: Job, new: Dataset, unfamiliar: Unfamiliar) -> list[Card]:
    picks = [
        galleries.Pick([(new, row)], f"{distance:.2f}× the usual")
        for row, distance in zip(*(column[:SHOWN].tolist() for column in unfamiliar), strict=True)
    ]
    return galleries.cards(ctx, {"unfamiliar": picks}, {new.key: job})["unfamiliar"]
