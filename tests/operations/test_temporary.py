"""Temporary folders of processes that are killed, and of those that are not."""

import sys

from dr_dask import temporary
from tests.operations.rig import wait_for

HOLDING = """
import os, sys, time
from dr_dask import temporary
with temporary.folder(sys.argv[1]) as folder:
    if not os.fork():  # as a worker that has come and gone
        os._exit(0)
    os.wait()
    open(f"{folder}/{sys.argv[2]}", "w").close()
    time.sleep(300)
"""


def test_only_a_dead_processs_folder_is_cleared(machine, tmp_path):
    shared = tmp_path / "shared"
    (shared / "dr-dask-mine").mkdir(parents=True)
    holders = {name: machine.start(sys.executable, "-c", HOLDING, shared, name) for name in ("dead", "alive")}
    wait_for(lambda: all(list(shared.glob(f"*/{name}")) for name in holders), "both folders")
    holders["dead"].end()
    with temporary.folder(str(shared)):
        temporary.clear(str(shared))
        assert len(list(shared.iterdir())) == 3
    assert list(shared.glob("*/alive")) and not list(shared.glob("*/dead"))
    assert (shared / "dr-dask-mine").exists() and len(list(shared.iterdir())) == 2
