"""A cluster that starts when the first task needs it, and stops with the run if it is ours."""

import contextvars
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Self, TypeVar

from dr_dask.cluster import local, remote, signals, started, threads
from dr_dask.cluster.preflight import Preflight, check_scheduler
from dr_dask.cluster.spec import spec_for
from dr_dask.cluster.waiting import until
from dr_dask.errors import DrDaskError
from dr_dask.options.cluster import ClusterOptions
from dr_dask.planning.resources import Resources
from dr_dask.progress import log
from dr_dask.store import history
from dr_dask.store.location import Location

if TYPE_CHECKING:
    from distributed import Client

    from dr_dask.store.schema import Shape

R = TypeVar("R")

WAIT_SECONDS, QUEUE_WAIT_SECONDS = 120, 3600
TRUSTED_SECONDS = 20
_DASK_LOGGERS = (
    "distributed",
    "distributed.client",
    "dask_jobqueue",
    "tornado",
    "tornado.application",
    "asyncio",
)


class _MadeOnce(cached_property[R]):
    """Even where two threads ask at once."""

    def __get__(self, pool: Any, owner: Any = None) -> R:  # type: ignore[override]
        with pool.making if pool is not None else nullcontext():
            return super().__get__(pool, owner)


class Pool(ExitStack):
    """Other machines' workers must be able to read `check_read` and write to the folder `check_write`.

    Making a pool checks cluster.yaml and starts nothing.
    """

    def __init__(
        self,
        options: ClusterOptions,
        check_read: Location | None = None,
        check_write: Location | None = None,
        only_ingests: bool = False,
    ) -> None:
        super().__init__()
        self.making = threading.RLock()
        self.check_read, self.check_write = check_read, check_write
        self.spec = spec_for(options)
        is_described = bool(options.cluster or options.workers or options.memory_limit)
        self._borrowed = None if is_described else _current_client()
        self._may_use_threads = not is_described and not self._borrowed
        self._is_first_run, self._only_ingests = False, only_ingests
        self.in_threads = False
        """Whether tasks run in this process. `expect` decides."""
        self._is_local = self.spec.kind == "local" and not self._borrowed
        self._promised = remote.promised_workers(self._borrowed) if self._borrowed else 0
        may_queue = self.spec.kind == "class" or self._promised
        self.patience = self.spec.wait or (QUEUE_WAIT_SECONDS if may_queue else WAIT_SECONDS)
        """Seconds that a run goes without any worker."""
        self._check_start: Callable[[], None] = lambda: None
        self._beside: list[Future[Any]] = []
        self._stopping: type[BaseException] | None = None
        self._paused: set[str] = set()
        self.chores: list[Callable[[], object]] = []
        """The driver's own slow imports, to be done while it would only wait for the next graph."""
        if self.spec.kind == "class":
            started.factory(self.spec)
            started.declared_resources(self.spec)

    def __enter__(self) -> Self:
        self.enter_context(signals.unwinding())
        return self

    def anticipate(self, source: str | None) -> None:
        """Say that this is a folder's first run, whose source is about to be opened."""
        self._is_first_run = True
        if not self._may_use_threads or (source and threads.looks_large(source, self._only_ingests)):
            self.warm()

    def expect(self, shape: "Shape") -> None:
        """Say how large the source is, before any task."""
        self.in_threads = (
            self._may_use_threads
            and threads.suit(shape, self._only_ingests)
            and not _follows_kill(self.check_write)
        )
        if self._is_first_run:
            self.warm()

    def warm(self) -> None:
        """Say that tasks are coming. Local workers get ready in the background."""
        if self._is_local and not self.in_threads:
            _ = self._launcher

    def summon(self) -> None:
        """Say that tasks are certain. Local workers join in the background."""
        if self._is_local and not self.in_threads:
            with self.making:
                self._launcher.order(self, self.resources)

    @contextmanager
    def beside(self, work: Callable[[], R]) -> Iterator[Callable[[], R]]:
        """Yields a function that waits for the work, which runs in a thread and never outlives the block."""
        with ThreadPoolExecutor(1) as thread:
            self._beside.append(future := thread.submit(contextvars.copy_context().run, work))
            try:
                yield future.result
                wait([future])
            except BaseException as error:
                self.stop_beside(error)
                wait([future])
                raise
            finally:
                if future.done():  # Otherwise a second signal cut the wait short, and it is still to stop.
                    self._beside.pop()
                    self._stopping = self._stopping if self._beside else None

    def stop_beside(self, error: BaseException) -> None:
        """Say that the command's own work has ended with this."""
        if self._beside:
            self._stopping = CancelledError if isinstance(error, Exception) else KeyboardInterrupt

    def check(self) -> None:
        """Raise if the run has been told to stop, or the work beside which this thread runs has failed."""
        signals.check()
        if self._stopping:
            raise self._stopping

    def do_chore(self) -> None:
        with self.making:
            chore = self.chores.pop() if self.chores else None
        if chore:
            chore()

    @_MadeOnce
    def resources(self) -> Resources:
        """The size of the cluster. Asking does not start one."""
        if self._is_local:
            return local.resources(self.spec)
        if self.spec.kind == "class":
            return started.declared_resources(self.spec)
        return remote.observed_resources(self._await_workers(), self._promised)

    @_MadeOnce
    def client(self) -> "Client":
        """A client of a cluster that has workers, and has passed the preflight."""
        self._await_workers()
        self._connection.subscribe_topic("all", _warn_of_loss)
        self.callback(self._stop_listening)
        if self.preflight:
            self.preflight.check_workers(self._connection)
        return self._connection

    @_MadeOnce
    def preflight(self) -> Preflight | None:
        """None for the local cluster, which has this process's software, files and credentials."""
        return None if self._is_local else Preflight.prepare(self.check_read, self.check_write)

    def workers(self) -> list[dict[str, Any]]:
        """The scheduler's description of each worker."""
        client = self._connection
        if self._is_local:
            self._launcher.check()
        workers = client.scheduler_info(n_workers=-1).get("workers", {})
        if client.status != "running":
            raise DrDaskError("The scheduler went away. The same command resumes the run.")
        for address, worker in workers.items():
            if worker["status"] == "paused" and address not in self._paused:
                self._paused.add(address)
                log.warning("Worker %s is paused, being short of memory.", address)
        return list(workers.values())

    def needs_no_look(self, silent_seconds: float) -> bool:
        """A living launcher keeps local workers running, and asking their scheduler costs the driver time."""
        is_launched = self._is_local and self._launcher.process.poll() is None
        return is_launched and silent_seconds < min(TRUSTED_SECONDS, self.patience)

    @_MadeOnce
    def _launcher(self) -> local.Launcher:
        may_hoard = not self.spec.memory_limit and local.has_memory_to_spare(self.spec)
        return local.Launcher(self, may_hoard, self._only_ingests)

    @_MadeOnce
    def _connection(self) -> "Client":
        if self._borrowed:
            return self._borrowed
        self.warm()
        self._silence_dask()
        if self._is_local:
            self._launcher.order(self, self.resources)
            while self.chores and not self._launcher.address():
                self.do_chore()
            if not until(self._local_address, self.patience):
                raise DrDaskError(f"The local scheduler did not start within {self.patience:g} s.")
            return self._launcher.connect(self)
        if self.spec.kind == "class":
            client, self._check_start = started.start(self.spec, self)
            return client
        return self.enter_context(closing(remote.connect(self.spec, self.patience)))

    def _local_address(self) -> str:
        self.check()
        return self._launcher.address()

    def _silence_dask(self) -> None:
        """What users need to know of a cluster's troubles reaches them as a DrDaskError."""
        import distributed  # noqa: F401  (importing it sets the levels)

        for logger in map(logging.getLogger, _DASK_LOGGERS):
            self.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)

    def _stop_listening(self) -> None:
        """Our own workers are about to be stopped, and a borrowed client is given back as it was."""
        with suppress(Exception):  # a client without a scheduler raises a bare Exception
            self._connection.subscribe_topic("all", lambda _: None)
            self._connection.unsubscribe_topic("all")

    def _await_workers(self) -> list[dict[str, Any]]:
        expected = self.resources.workers if self._is_local else 1

        def arrived() -> list[dict[str, Any]]:
            self.check()
            if len(workers := self.workers()) >= expected:
                return workers
            self._check_start()
            return []

        if not self._is_local:
            check_scheduler(self._connection)
        while not (workers := arrived()) and self.chores:
            self.do_chore()
        if workers:
            return workers
        if not self._is_local:
            log.info("Waiting up to %g s for a worker", self.patience)
        demand = self._connection.submit(int, pure=False)  # an adaptive cluster grows only for a task
        workers = until(arrived, self.patience)
        demand.release()
        if not workers:
            raise DrDaskError(
                f"No worker reached the scheduler at {self._connection.scheduler_info()['address']} within "
                f"{self.patience:g} s. Look at the queue and the workers' logs, or raise `wait` in "
                "cluster.yaml."
            )
        return workers


def _follows_kill(out: Location | None) -> bool:
    """An image may have crashed its decoder and the run with it. Only workers can find that image."""
    states = [run["state"] for run in history.load(out)] if out else []
    return "killed" in takewhile(lambda state: state != "done", reversed(states))


def _warn_of_loss(event: tuple[float, Any]) -> None:
    news = event[1]
    if isinstance(news, dict) and news.get("action") == "remove-worker" and not news.get("expected"):
        log.warning("Worker %s was killed or cut off. Its unfinished tasks run again.", news.get("worker"))


def _current_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    try:
        client = sys.modules["distributed"].Client.current()
    except ValueError:
        return None
    return client if client.status == "running" and not client.asynchronous else None
