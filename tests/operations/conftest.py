import shlex
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.operations.rig import Machine, Tripwire, write_photos
from tests.support import COMMAND, ROOT


class Undisturbed(NamedTuple):
    out: Path
    accuracy: bytes
    writes: list[str]
    log: str


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def undisturbed(photos, tmp_path_factory):
    """The job, run once on the default cluster. Not to be changed."""
    folder = tmp_path_factory.mktemp("undisturbed")
    tripwire, out = Tripwire(folder / "tripwire"), folder / "out"
    tripwire.set(out)
    with Machine(folder) as machine:
        log = machine.job(photos, out, "--workers", 2, **tripwire.env).finish()
    return Undisturbed(out, (out / "accuracy.csv").read_bytes(), tripwire.writes(), log)


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path / "logs") as machine:
        yield machine


@pytest.fixture
def tripwire(tmp_path):
    tripwire = Tripwire(tmp_path / "tripwire")
    yield tripwire
    tripwire.release()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def server_folder():
    """Outside pytest's folder, and short enough for a socket's path."""
    with tempfile.TemporaryDirectory(prefix="dr-dask-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture
def copied(photos, tmp_path):
    """Photos that the test may change."""
    return shutil.copytree(photos, tmp_path / "photos")


@pytest.fixture
def scheduled(photos, tmp_path):
    """A home folder's clone, as the examples in jobs/ expect it. Its ./dr-dask uses this environment."""
    clone = tmp_path / "home/dr-dask"
    shutil.copytree(ROOT / "jobs", clone / "jobs")
    shutil.copytree(photos, clone / "photos")
    (clone / "dr-dask").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (clone / "dr-dask").chmod(0o755)
    return clone
