"""Time and peak memory of a whole process and its children."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
WORK = Path(os.environ.get("DR_DASK_WORK", ROOT / "benchmarks" / "work"))
DATA = Path(os.environ.get("DR_DASK_DATA", ROOT.parent / "shared" / "data"))
SLOWING_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Measured:
    seconds: float
    driver_bytes: int
    worker_bytes: int
    """The peak of the largest child process."""
    stdout: str
    stderr: str
    driver_seconds: float
    """The processor time of the process itself, without its children's."""
    scheduler_seconds: float
    """That of its eldest grandchild, which is the local scheduler."""


def dr_dask(*arguments):
    return [sys.executable, "-m", "dr_dask", *map(str, arguments)]


def measure(argv, package=None):
    """Runs a command that must succeed. `package` is a folder with another version of dr_dask."""
    environment = {name: value for name, value in os.environ.items() if name not in SLOWING_VARIABLES}
    # As pip leaves it, and the peers. Under PYTHONDONTWRITEBYTECODE a clone is compiled by every process.
    compileall.compile_dir(Path(package or ROOT, "dr_dask"), quiet=1)
    peaks, busy, scheduling = {}, 0.0, 0.0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, argv)), stdout=out, stderr=err, env=environment, cwd=package or ROOT
        )
        while process.returncode is None:
            scheduling = max(scheduling, _look(process.pid, peaks))
            busy = sum(psutil.Process(process.pid).cpu_times()[:2])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read(), err.read()
    if process.returncode:
        raise SystemExit(f"{argv} exited with {process.returncode}:\n{stderr}")
    driver = peaks.pop(process.pid, 0)
    return Measured(seconds, driver, max(peaks.values(), default=0), stdout, stderr, busy, scheduling)


@lru_cache(maxsize=1)
def _descendants(pid, half_second):
    """Finding them reads every process of the machine, on the cores that are being measured."""
    return psutil.Process(pid).children(recursive=True)


def _look(pid, peaks):
    """Notes the peaks, and gives the scheduler's seconds. Linux keeps each process's high-water mark."""
    with suppress(psutil.NoSuchProcess, OSError):
        below = _descendants(pid, int(2 * time.monotonic()))
        for process in [psutil.Process(pid), *below]:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peaks[process.pid] = int(line.split()[1]) * 1024
        if forked := [one for one in below if one.ppid() != pid]:
            return sum(min(forked, key=lambda one: (one.create_time(), one.pid)).cpu_times()[:2])
    return 0.0
