"""What run.json holds. docs/format.md describes the public keys for users."""

import json
from typing import Any, TypedDict, cast

from dr_dask.store import folder
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for


class Largest(TypedDict):
    """The most rows that the source and each class have had since the last --allow-shrink."""

    rows: int
    classes: dict[str, int]


class Record(TypedDict, total=False):
    """Paths are relative to the output folder. Empty where nothing is published."""

    # Of every command.
    command: str
    job: dict[str, Any]
    versions: dict[str, str]
    counts: dict[str, int]
    recipe: dict[str, Any]
    dtype: str
    data: str
    results: str | None
    test: str | None  # the test set's data group
    collection: str  # the source's data group, of all its splits; older folders lack it
    changes: dict[str, Any] | None  # since the run that was published before; older folders lack it
    data_key: str
    rejects_key: str
    key: str  # changes with anything that a result depends on
    inventory: dict[str, list[int]]  # each group's objects and bytes
    largest: Largest  # older folders lack it
    largest_test: int
    stage_seconds: dict[str, float]

    # Added by publishing.
    format: int
    run: str
    started: str
    finished: str
    seconds: float
    folder: str
    files: list[str]
    digests: dict[str, str]  # of `files`; older folders lack them
    used: list[str]
    kept: dict[str, list[str]]  # each kept run's folder and the work that it used, newest first
    repeats: list[str]  # the kept folders whose results are those of the one before
    checksum: str  # of all the other keys; older folders lack it

    # Of the commands that deliver reduced rows.
    delivered: dict[str, Any]
    models: dict[str, dict[str, Any]]
    scaling: str
    magnitudes: list[float]  # of the rows; older folders lack them
    best: dict[str, float]

    # Of `run`.
    accuracy: list[dict[str, Any]]
    fidelity: list[dict[str, Any]]
    reaches_target: bool
    recommended: dict[str, Any]
    guess: dict[str, float]
    beats_guessing: bool
    expected_accuracy: float | None  # None where every test row is leaked
    expected_interval: list[float] | None
    headline: str
    notes: list[str]
    findings: dict[str, Any]
    cleaned: str  # the data group whose rows clean.csv lists
    origin: dict[str, Any]  # the options that read those rows from their own source
    queries: int
    test_rows: int
    classes: dict[str, int]

    # Of `predict`.
    predicted: dict[str, Any]
    stored_rows: int
    label_dtype: str  # of the stored rows


def read_record(place: Location) -> Record:
    """The run.json of an output folder, or of one run's folder."""
    return cast(Record, folder.read(place / folder.RECORD))


def collection_of(record: Record) -> str:
    return record.get("collection") or record.get("cleaned") or record["data"]


def write_record(place: Location, record: Record, durable: bool = False) -> Record:
    """Returns the record as it will be read back."""
    stored = json.loads(json.dumps(record, allow_nan=False))
    stored["checksum"] = _checksum(stored)
    (place / folder.RECORD).write_bytes(json.dumps(stored, indent=2).encode() + b"\n", durable)
    return stored


def is_edited(place: Location) -> bool:
    """Whether this folder's run.json holds anything that dr-dask did not write."""
    if record := read_record(place):
        return "checksum" in record and record["checksum"] != _checksum(record)
    return (place / folder.RECORD).exists() and (place / folder.RECORD).entry().size > 0


def _checksum(record: Record) -> str:
    return name_for({key: value for key, value in record.items() if key != "checksum"})
