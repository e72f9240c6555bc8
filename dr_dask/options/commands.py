"""Which command takes which options, and the Job that flags, keywords and a job file make together."""

import difflib
import os
import reprlib
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from dr_dask.errors import InputError
from dr_dask.options import files as job_files
from dr_dask.options.arrays import ArrayOptions
from dr_dask.options.cluster import ClusterOptions
from dr_dask.options.fields import flag
from dr_dask.options.images import ImageOptions
from dr_dask.options.job import Job
from dr_dask.options.reading import ReadingOptions
from dr_dask.options.study import CodingOptions, StudyOptions
from dr_dask.options.tables import TableOptions
from dr_dask.options.values import one_or_many

_RECIPE = (*ImageOptions.model_fields, "normalize")
_GROUPS = ("group_pattern", "group_column")
_READING = (
    *(name for name in ReadingOptions.model_fields if name not in _GROUPS),
    *TableOptions.model_fields,
    *ArrayOptions.model_fields,
)
_TEST = ("test", "test_labels", "test_split")
_STUDY = tuple(name for name in StudyOptions.model_fields if name not in _TEST)
_VOTE = ("vote", "weights", "temperature")
_CLUSTER = tuple(ClusterOptions.model_fields)
_FOLDER = ("out", "keep", "allow_shrink")
_RUN = (*_STUDY, *_TEST, *_GROUPS, "audit", "anonymous", "export", "fail_below", "fail_drop", "fail_drift")
_REDUCE = ("method", "dims", "model", "export", "seed", "shrinkage", *CodingOptions.model_fields, *_VOTE)

TAKES = {
    "run": ("source", *_FOLDER, *_RUN, *_RECIPE, *_READING, *_CLUSTER),
    "plan": ("source", *_FOLDER, *_RUN, *_RECIPE, *_READING, *_CLUSTER),
    "demo": ("out", *_STUDY, "audit", "size", *_CLUSTER),
    "ingest": ("source", *_FOLDER, *_RECIPE, *_READING, *_GROUPS, *_CLUSTER),
    "reduce": ("source", *_FOLDER, *_REDUCE, "fail_drift", *_RECIPE, *_READING, *_CLUSTER),
    "predict": (
        "source",
        "out",
        "keep",
        "method",
        "dims",
        "neighbors",
        "group_duplicates",
        "fail_below",
        *_VOTE,
        *_READING,
        *_CLUSTER,
    ),
}
FIXED_BY_MODEL = (*_RECIPE, "seed", "shrinkage", *CodingOptions.model_fields)

_RIVALS = {"labels": "label_pattern", "group_column": "group_pattern", "test": "test_split"}
_SWEPT = ("dims", "vote", "precision")
_LABELLING = ("labels", "label_pattern", "label_column", "id_column")
_SELF_LABELLED = (".npz", ".zarr")
_PLACES = ("source", "out", "model", "cluster", "labels", "test", "test_labels")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 120


def make_job(command: str, source: str | os.PathLike[str] | None, options: dict[str, Any]) -> Job:
    """`source` may be a job file, which the options then override. An option of None is not given."""
    given = {name: value for name, value in _named(options, TAKES[command], "").items() if value is not None}
    _refuse_empty({"source": source, **given})
    if source is None or not job_files.is_job_file(source):
        if source is not None and "source" in given:
            raise InputError("--source overrides a job file's source. Give either SOURCE or --source.")
        return _validated({"source": source, **given})
    filed = _named(job_files.read(source), tuple(Job.model_fields), f" in {source}")
    _validated(filed, f" in {source}")
    unwanted = _displaced(given)
    if command == "predict" or "model" in given:  # Lists are the study's; the stored model has its setting.
        unwanted |= {name for name in _SWEPT if len(getattr(_validated(filed), name) or ()) > 1}
    kept = {name: value for name, value in filed.items() if name in TAKES[command] and name not in unwanted}
    return _validated(job_files.anchored(kept, source) | given)


def _named(options: dict[str, Any], known: tuple[str, ...], where: str) -> dict[str, Any]:
    """With `no_group_duplicates: true` as another way to write `group_duplicates: false`."""
    named = {}
    for key, value in options.items():
        name = key.strip().lower().lstrip("-").replace("-", "_")
        positive = name.removeprefix("no_")
        if name not in known and positive in known and value is not None and is_switch(positive):
            name, value = positive, not getattr(_validated({positive: value}, where), positive)
        if name not in known:
            raise InputError(f"Unknown option {key!r}{where}.{_hint(name, known)}")
        named[name] = value.strip().lower() if isinstance(value, str) and choices(name) else value
    return named


def _hint(name: str, known: tuple[str, ...]) -> str:
    users = [command for command, names in TAKES.items() if name in names]
    nearest = difflib.get_close_matches(name, known, 1, 0.8 if users else 0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else f" It is for {', '.join(users)}." * bool(users)


def _refuse_empty(given: dict[str, Any]) -> None:
    """An unset shell variable must not stand for the current folder, or make a nightly job fit anew."""
    for name in _PLACES:
        if any(isinstance(path, str) and not path.strip() for path in one_or_many(given.get(name))):
            raise InputError(f"The path given for {flag(name)} is empty. Is a variable unset?")


def choices(name: str) -> tuple[str, ...]:
    """The words that an option takes, if it takes nothing else."""
    annotation = Job.model_fields[name].annotation
    kinds = get_args(annotation)
    kind = kinds[0] if kinds[1:] == (type(None),) else annotation
    return get_args(kind) if get_origin(kind) is Literal else ()


def is_switch(name: str) -> bool:
    return Job.model_fields[name].annotation in (bool, bool | None)


def _displaced(given: dict[str, Any]) -> set[str]:
    """The job file's keys that make no sense beside these flags."""
    pairs = [*_RIVALS.items(), *((other, one) for one, other in _RIVALS.items())]
    displaced = {other for one, other in pairs if one in given}
    if "cluster" in given:
        displaced |= {"workers", "memory_limit"}
    if str(given.get("source", "")).rstrip("/").lower().endswith(_SELF_LABELLED) and "labels" not in given:
        displaced |= set(_LABELLING)
    return displaced


def _validated(options: dict[str, Any], where: str = "") -> Job:
    try:
        return Job(**options)
    except ValidationError as error:
        raise InputError("\n".join(_complaints(error, options, where))) from None


def _complaints(error: ValidationError, options: dict[str, Any], where: str) -> list[str]:
    reasons: dict[str, list[str]] = {}
    for problem in error.errors():
        if problem["type"] != "too_short" or not problem["input"]:  # else it follows from another
            reason = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
            reasons.setdefault(str(problem["loc"][0]) if problem["loc"] else "", []).append(reason)
    return [
        (f"Bad {name if where else flag(name)} {_BRIEF.repr(options[name])}{where}: " if name else "")
        + f"{'; or '.join(dict.fromkeys(texts))}."
        for name, texts in reasons.items()
    ]
