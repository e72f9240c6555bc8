"""What many tests need: the public data, the command as a process, and a run's outputs."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import zarr

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("DR_DASK_DATA", ROOT.parent / "shared" / "data"))
RELEASE = "1e15e85"
COMMAND = [sys.executable, "-m", "dr_dask"]


def command(*arguments, status=0, **options):
    """Runs dr-dask as a process of its own, and checks its exit status."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def record(out):
    return json.loads((out / "run.json").read_text())


def group(out, name):
    """The `data` or `results` group, opened with plain Zarr."""
    return zarr.open_group(out / record(out)[name], mode="r")


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def released(*arguments):
    """What git says of the released commit."""
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs a git clone that has commit {RELEASE}")
    return done.stdout
