"""One clock for all of a process's requests to a service, so that their waits do not add up."""

import time
from dataclasses import dataclass

from dr_dask.errors import DrDaskError
from dr_dask.progress import log

PATIENCE_SECONDS = 90
OVER_SECONDS = 30
"""An outage that no request has met for this long is forgotten."""


@dataclass
class Outage:
    began: float = 0.0
    seen: float = float("-inf")
    error: str = ""

    def check(self) -> None:
        """Fail at once where the waiting is over: all that follows a failure would else wait again."""
        if self.seen - self.began >= PATIENCE_SECONDS and time.monotonic() - self.seen < OVER_SECONDS:
            raise DrDaskError(self.error)

    def wait(self, error: DrDaskError, since: float) -> None:
        """Pause before another try of a request that has been failing since that time, or give up."""
        if since - self.seen >= OVER_SECONDS:
            self.began = since
            log.warning("%s Trying again for up to %d s", error, PATIENCE_SECONDS)
        self.seen, self.error = time.monotonic(), str(error)
        self.check()
        time.sleep(1)

    def end(self) -> None:
        self.seen = float("-inf")
