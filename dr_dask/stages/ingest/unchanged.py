"""What came of ingesting a folder of images. While its listing stays the same, no file need be looked at."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dr_dask.options.cluster import ClusterOptions
from dr_dask.options.job import Job
from dr_dask.progress import log
from dr_dask.secrets import redact
from dr_dask.sources import hashes
from dr_dask.sources.arrays import formats
from dr_dask.sources.kinds import PictureSource, Source
from dr_dask.stages.checkpoints import names_in
from dr_dask.stages.context import Context
from dr_dask.stages.ingest.assembly import Ingested, finished_group
from dr_dask.stages.ingest.survey import Survey, has_stamps
from dr_dask.store.group_names import IN_RECIPE, GroupNames, with_names
from dr_dask.store.location import Location
from dr_dask.store.receipts import load_json, save_json
from dr_dask.store.schema import Shape


@dataclass(frozen=True)
class Outcome:
    ctx: Context
    job: Job
    key: str | None
    """None where a listing cannot tell that the source is unchanged."""

    @classmethod
    def of(cls, ctx: Context, survey: Survey, job: Job, *settings: Any) -> "Outcome":
        """`settings` are JSON of whatever else decides how the source is read."""
        source, key = Location.of(job.source) if job.source else None, None
        with suppress(PermissionError):  # Opening the source explains it.
            if source and has_stamps(source) and source.exists() and source.entry().is_folder:
                key = None if formats.is_array(source) else _key(ctx, survey, source, job, settings)
        return cls(ctx, job, key)

    def recalled(self) -> tuple[Shape, Ingested] | None:
        ctx = self.ctx
        noted = self.key and load_json(ctx.out / f"cache/sources/{self.key}/ingested.json")
        if (
            not noted
            or IN_RECIPE not in noted
            or _present(ctx, noted["used"]) != noted["used"]
            or not (ctx.out / noted["rejected"]).exists()
        ):
            return None
        if noted["model"] and noted["model"] != _model(self.job):
            return None
        if not (found := finished_group(ctx.out / noted["data"])):
            return None
        for warning in noted["warnings"]:
            log.warning("%s", warning)
        ctx.used |= {*noted["used"], f"cache/sources/{self.key}"}
        shape = Shape(**noted["shape"])
        counts = noted["counts"] | {"decoded": 0, "reused": shape.rows}
        names = noted[IN_RECIPE] and GroupNames(**noted[IN_RECIPE])
        return shape, Ingested(with_names(found[0], names), counts, ctx.out / noted["rejected"])

    @contextmanager
    def noting(self) -> Iterator["Notes"]:
        """Work done with the notes' own `ctx` is kept for as long as the outcome is."""
        notes = Notes(self, replace(self.ctx, used=set()), [])
        log.addFilter(notes.hear)
        try:
            yield notes
        finally:
            log.removeFilter(notes.hear)
            self.ctx.used |= notes.ctx.used


@dataclass(frozen=True)
class Notes:
    outcome: Outcome
    ctx: Context
    warnings: list[str]

    def hear(self, record: logging.LogRecord) -> bool:
        """What is said of the source holds while it stays the same, unlike the cluster's troubles."""
        if record.levelno == logging.WARNING and Path(record.pathname).parent.name != "cluster":
            self.warnings.append(redact(record.getMessage()))
        return True

    def save(self, source: Source, made: Ingested) -> None:
        if not (self.outcome.key and isinstance(source, PictureSource) and source.follows_listing):
            return
        root, model = (self.ctx.out / "").url, source.recipe.model
        noted = {
            "data": made.dataset.location.url.removeprefix(root),
            "rejected": made.rejected.url.removeprefix(root),
            "used": _present(self.ctx, self.ctx.used),
            "counts": made.counts,
            "shape": asdict(source.shape),
            "model": model.to_json() if model and self.outcome.job.features != "pixels" else None,
            "warnings": self.warnings,
            IN_RECIPE: made.dataset.recipe.get(IN_RECIPE),
        }
        save_json(self.ctx.kept("sources", self.outcome.key) / "ingested.json", noted)


def _present(ctx: Context, paths: Collection[str]) -> list[str]:
    kinds = {path.rpartition("/")[0] for path in paths}
    return sorted(
        {f"{kind}/{name}" for kind in kinds for name in names_in(ctx.out / kind)}.intersection(paths)
    )


def _key(ctx: Context, survey: Survey, source: Location, job: Job, settings: Any) -> str:
    from dr_dask.sources.picture_recipe import decoder_versions

    labels = []
    if job.labels:
        from dr_dask.sources.labels.files import label_files

        labels = [(file.url, file.entry().size, file.entry().stamp) for file in label_files(job)]
    options = job.model_dump(mode="json", exclude={*ClusterOptions.model_fields, "source", "out"})
    given = "max_pixels" in job.model_fields_set
    versions, pseudonyms = decoder_versions(), ctx.pseudonyms.id
    return hashes.key_for(
        source.url, survey.digest(source), labels, options, given, settings, versions, pseudonyms
    )


def _model(job: Job) -> dict[str, Any]:
    """The same name may stand for other weights by now."""
    from dr_dask.sources import pretrained

    return pretrained.resolve(job.features).to_json()
