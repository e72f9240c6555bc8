"""Failures that users are told about in a few lines, each with its exit status."""


class DrDaskError(Exception):
    """A run failed. The message gives the cause and the remedy."""

    status = 1


class InputError(DrDaskError):
    """Bad options or bad input."""

    status = 2


class BusyError(DrDaskError):
    """Another run holds the output folder."""

    status = 75


class DamagedError(DrDaskError):
    """A stored object is missing or fails its checksum."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.url = url

    def __str__(self) -> str:
        return f"{self.url} is missing or damaged. Run the job again to rebuild it from the source."
