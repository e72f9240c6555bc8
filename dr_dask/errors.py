"""Failures that users are told about in a few lines, each with its exit status."""

from typing import Any


class DrDaskError(Exception):
    """A run failed. The message gives the cause and the remedy."""

    status = 1


class InputError(DrDaskError):
    """Bad options or bad input."""

    status = 2


class BelowError(DrDaskError):
    """The accuracy is below --fail-below. The run was published all the same."""

    def __init__(self, message: str, results: Any) -> None:
        super().__init__(message)
        self.results = results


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
            f"{self.url} is missing or damaged. Delete it, and run the job that wrote it again to rebuild it."
        )
