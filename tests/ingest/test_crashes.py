"""Decoders that take their worker with them."""

import pytest

from tests.ingest.making import Stored, collection, rows_of, write_archive, write_folder
from tests.support import command

pytestmark = pytest.mark.slow

CRASH = """
import os, signal
from dr_dask.sources import images

def decode(content, recipe, real=images.decode):
    if content.endswith(b"poison"):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(content, recipe)

images.decode = decode
"""


@pytest.fixture
def crashing(tmp_path, monkeypatch):
    """In processes that start from now on, a file that ends in `poison` kills its decoder."""
    monkeypatch.setenv("PYTHONPATH", str(write_folder(tmp_path / "hook", {"sitecustomize.py": CRASH})))
    return lambda source, memory="1GB", status=0: command(
        "ingest", source, "--out", tmp_path / "out", "--workers", 1, "--memory-limit", memory, status=status
    )


def test_a_crash_costs_that_image_and_is_tried_again_only_with_more_memory(crashing, tmp_path):
    files = collection(each=30)
    archive = write_archive(
        tmp_path / "all.tar.gz", files | {"dog/x.png": b"poison"} | collection(1, ["fox"])
    )
    crashing(archive)
    stored = Stored(tmp_path / "out")
    assert list(stored.rejected) == ["dog/x.png"] and "crashed" in stored.rejected["dog/x.png"]
    assert (stored.features == rows_of(files | collection(1, ["fox"]))).all()
    assert "tasks" not in crashing(archive).stderr
    assert "reading 1 of 92 images" in crashing(archive, "2GB").stderr


def test_workers_that_die_on_everything_fail_the_run(crashing, tmp_path):
    photos = write_folder(tmp_path / "photos", dict.fromkeys(collection(), b"poison"))
    assert "--memory-limit" in crashing(photos, status=1).stderr
