"""Processes that a test starts and ends, a small job, and faults at chosen moments."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from dr_dask.cluster.waiting import until
from tests.support import COMMAND, ROOT

PATIENCE = 240
REMOVAL = r"(cache|scratch)/.*\.partial$"
OPTIONS = [
    "--methods",
    "none,pca,rp,lda",
    "--dims",
    "2,5,12",
    "--folds",
    "3",
    "--repeats",
    "2",
    "--size",
    "16",
]


def write_photos(folder, each=100, classes=3):
    """Classes that overlap, so that a wrong row shows in the accuracy."""
    random = np.random.default_rng(0)
    for number, centre in enumerate(random.normal(128, 7, (classes, 16, 16))):
        (folder / f"class {number}").mkdir(parents=True)
        for index, pixels in enumerate(random.normal(centre, 35, (each, 16, 16))):
            Image.fromarray(pixels.clip(0, 255).astype("u1")).save(folder / f"class {number}/{index}.png")
    return folder


def snapshot(folder):
    """Everything that touching a folder would change."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def wait_for(condition, what):
    result = until(condition, PATIENCE)
    assert result, f"still waiting for {what}"
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Process(subprocess.Popen):
    def __init__(self, arguments, log, env):
        self.log_file = log
        with open(log, "wb") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            super().__init__(
                list(map(str, arguments)), env=env, cwd=log.parent, **streams, preexec_fn=_foreground
            )

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]
        return []

    def reach(self, condition, what):
        wait_for(lambda: condition() or self.poll() is not None, what)
        assert self.poll() is None, f"it ended before {what}:\n{self.log}"

    def finish(self, status=0):
        with suppress(subprocess.TimeoutExpired):
            self.wait(PATIENCE)
        assert self.returncode == status, f"status {self.returncode}:\n{self.log}"
        assert "Traceback" not in self.log, self.log
        return self.log

    def end(self):
        for process in self.family() if self.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()


def _foreground():
    """A shell's background jobs, such as a test run, ignore Ctrl-C and pass that on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Machine(ExitStack):
    """Starts processes, each after `prefix`, and ends them when it closes."""

    def __init__(self, folder, prefix=(), **env):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.prefix = folder, list(prefix)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.env = inherited | {"PYTHONPATH": str(ROOT), "AWS_EC2_METADATA_DISABLED": "true"} | env

    def start(self, *arguments, **env):
        process = Process([*self.prefix, *arguments], self.folder / f"{time.time_ns()}.log", self.env | env)
        self.callback(process.end)
        return process

    def run(self, *arguments, status=0, **env):
        return self.start(*arguments, **env).finish(status)

    def job(self, source, out, *more, **env):
        return self.start(*COMMAND, "run", source, "--out", out, *OPTIONS, *more, **env)


def stage_of(path):
    """The kind of stored work that a write belongs to, as a pattern. A removal is a rename too."""
    if re.match(REMOVAL, path):
        return REMOVAL
    kind = re.match(r"(cache|scratch)/[^/]+/|runs/", path)
    return f"(?!{REMOVAL}){kind[0]}" if kind else "(?!cache/|scratch/|runs/)"


class Tripwire:
    """The test's end of tripwire/sitecustomize.py. Processes need `env`."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.env = {"TRIPWIRE": str(folder), "PYTHONPATH": f"{Path(__file__).parent / 'tripwire'}:{ROOT}"}
        self.set(folder / "nowhere")

    def set(self, out, action=None, at="(?!)", number=1):
        """Log the writes in `out`, and act at the `number`th whose path matches `at`."""
        self.set_all(out, [(action, at, number)])

    def set_all(self, out, traps):
        """Each trips once, in whichever run reaches it."""
        for file in [*self.folder.glob("tripped-*"), self.folder / "released"]:
            file.unlink(missing_ok=True)
        for name in ("writes", "victims"):
            (self.folder / name).write_text("")
        (self.folder / "next").write_text(json.dumps({"out": str(out), "traps": traps}))
        (self.folder / "next").replace(self.folder / "plan.json")

    def tripped(self):
        return len(list(self.folder.glob("tripped-*")))

    def victims(self):
        return (self.folder / "victims").read_text().splitlines()

    def release(self):
        (self.folder / "released").touch()

    def writes(self):
        return (self.folder / "writes").read_text().splitlines()
