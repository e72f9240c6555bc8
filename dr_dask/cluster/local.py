"""The default cluster: a scheduler and one-thread workers in processes of their own, all on loopback.

They speak mutual TLS, since other accounts on the machine could otherwise run code on the workers.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dr_dask import temporary
from dr_dask.cluster import tls
from dr_dask.cluster.spec import Spec
from dr_dask.errors import DrDaskError
from dr_dask.options.values import LEAST_MEMORY
from dr_dask.planning.resources import Resources

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tls://"}
LAUNCH = "import gc; gc.disable(); from dr_dask.cluster.launcher import main; main()"
ENGINE = tuple(f"dr_dask.stages.{name}" for name in ("search", "fit", "results.group"))
DRIVER_BYTES = 1_000_000_000
LEAST_DEFAULT_WORKER_BYTES = 1_500_000_000
SPARE_BYTES = 4_000_000_000
ONE_THREAD = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")
HOARDING = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": "400000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
"""With these, glibc keeps a task's arrays for the next task, in large pages that need no clearing."""
SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.scheduler.http.routes": [],
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "30s",
    "distributed.admin.tick.interval": "30s",
    "distributed.admin.tick.cycle": "30s",
    "distributed.admin.tick.limit": "1h",
    "distributed.client.heartbeat": "30s",
    "distributed.client.scheduler-info-interval": "30s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.memory.monitor-interval": "5s",
    # A worker gets its next task when it is free, so that none waits behind a long one.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing-interval": "50ms",
    # The launcher sees a worker die. A silent one is busy, or the laptop was asleep.
    "distributed.scheduler.worker-ttl": None,
    # A worker's memory is nearly all in its one task. Pausing would free none of it, and might never end.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
}


def resources(spec: Spec) -> Resources:
    """One worker to a core, or fewer where memory is short."""
    from dask.system import CPU_COUNT

    memory = _memory()
    spare = max(memory - DRIVER_BYTES, memory // 2)
    workers = spec.workers or max(
        1, min(CPU_COUNT, spare // (spec.memory_limit or LEAST_DEFAULT_WORKER_BYTES))
    )
    return Resources(workers, 1, spec.memory_limit or max(LEAST_MEMORY, spare // workers))


def has_memory_to_spare(spec: Spec) -> bool:
    return _memory() >= SPARE_BYTES * (spec.workers or os.cpu_count() or 1)


def _memory() -> int:
    """The machine's, or its container's. Dask's own figure would cost the import of `distributed`."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory.high", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def address_in(notice: Path) -> str:
    return notice.read_text() if notice.exists() else ""


def _settings(folder: str) -> Any:
    import dask
    import distributed  # noqa: F401  (its defaults, if loaded within the block, would go with it)

    return dask.config.set(SETTINGS | {"temporary-directory": folder})


class Launcher:
    """The driver's end of launcher.py. Making one takes a millisecond; the imports go on meanwhile."""

    def __init__(self, stack: ExitStack, may_hoard: bool, only_ingests: bool = False) -> None:
        environment = {f"{library}_NUM_THREADS": "1" for library in ONE_THREAD}
        environment |= HOARDING if may_hoard else {}
        environment |= {
            "VECLIB_MAXIMUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        self.output = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.has_workers, self._keys, self._notice = False, ("", ""), Path()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", LAUNCH, *(() if only_ingests else ENGINE)],
            env=os.environ | environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=self.output,
            start_new_session=True,  # Ctrl-C is for the driver to handle
        )
        stack.callback(self.stop)

    def order(self, stack: ExitStack, size: Resources) -> None:
        """The cluster starts once the launcher's imports are done."""
        if not self.has_workers:
            folder = stack.enter_context(temporary.folder())
            stack.callback(self.stop)  # before that folder goes
            with _settings(folder):
                self._keys, self._notice = tls.new_keys(), Path(folder, "address")
            wanted = {"workers": size.workers, "memory_limit": size.memory_limit}
            self._send(json.dumps({"keys": self._keys, "notice": str(self._notice), **wanted}))
            self.has_workers = True

    def address(self) -> str:
        """The scheduler's, once it listens."""
        self.check()
        return address_in(self._notice)

    def connect(self, stack: ExitStack) -> "Client":
        from distributed import Client

        with _settings(str(self._notice.parent)):
            client = Client(self.address(), security=tls.security(*self._keys), set_as_default=False)
        return stack.enter_context(closing(client))

    def check(self) -> None:
        if self.process.poll() is not None:
            self.output.seek(0)
            words = self.output.read().decode(errors="replace").strip().splitlines() or ["they were killed"]
            raise DrDaskError(f"The local workers stopped: {words[-1]}. The same command resumes the run.")

    def stop(self) -> None:
        assert self.process.stdin
        self._send("")
        self.process.stdin.close()
        if self.has_workers:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        self.process.kill()
        self.process.wait()

    def _send(self, line: str) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # `check` tells why it is gone
            self.process.stdin.write(f"{line}\n".encode())
