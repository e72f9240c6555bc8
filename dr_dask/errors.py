"""Failures that users are told about in a few lines, each with its exit status."""

from typing import Any

from dr_dask.secrets import redact


class DrDaskError(Exception):
    """A run failed. The message gives the cause and the remedy."""

    status = 1

    def __init__(self, message: str = "") -> None:
        super().__init__(redact(message))


class InputError(DrDaskError):
    """Bad options or bad input."""

    status = 2


class AlarmError(DrDaskError):
    """A --fail option applies. The run was published all the same, and `results` has it."""

    def __init__(self, message: str, results: Any) -> None:
        super().__init__(message)
        self.results = results


class BelowError(AlarmError):
    """The accuracy is below --fail-below, or the score fell by --fail-drop."""


class DriftError(AlarmError):
    """The new rows are unlike the old, under --fail-drift."""


class BusyError(DrDaskError):
    """Another run holds the output folder."""

    status = 75


class DamagedError(DrDaskError):
    """A stored object is missing or fails its checksum."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.url = url

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is missing or damaged. If a later run has replaced these results, open them "
            "again. If not, run the job that wrote it, which rebuilds it (in a group over 256 MiB, once a "
            "damaged chunk has been moved away)."
        )
