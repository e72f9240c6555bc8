"""A small job runs in the calling process."""

import os
import shutil
import signal
import sys

import pytest

from dr_dask.cluster import Pool, threads
from dr_dask.options.cluster import ClusterOptions
from dr_dask.store.schema import Shape
from tests.operations.rig import OPTIONS
from tests.support import record, table

ALONE = """
import sys
from dr_dask.cli import cli
from dr_dask.cluster import threads

threads.MOST_FILES = 300

def refuse_processes(event, arguments):
    if event in ("subprocess.Popen", "os.fork", "os.posix_spawn") and "fc-list" not in str(arguments):
        sys.exit(f"a process was started: {arguments}")

sys.addaudithook(refuse_processes)
photos, out, *options = sys.argv[1:]
cli(["run", photos, "--out", out, *options], standalone_mode=False)
cli(["predict", out, f"{photos}/class 0/0.png", "--out", f"{out}-one"], standalone_mode=False)
assert "distributed" not in sys.modules
"""
CRASH = """
import os, signal, sys

def crash(event, arguments):
    if event == "open" and str(arguments[0]).endswith("poison.png"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(crash)
"""


def test_no_process_starts_and_the_bytes_are_a_clusters(machine, photos, undisturbed, out):
    machine.run(sys.executable, "-c", ALONE, photos, out, *OPTIONS)
    for name in ("accuracy.csv", "predictions.csv"):
        assert (out / name).read_bytes() == (undisturbed.out / name).read_bytes()
    assert record(out.with_name("out-one"))["counts"]["rows"] == 1


@pytest.mark.parametrize(
    ("shape", "options", "in_threads"),
    [
        (Shape(3000, 1024, "uint8", 10, files=3000), {}, False),
        (Shape(200, 1024, "uint8", 10, files=200), {}, True),
        (Shape(3000, 1024, "uint8", 10), {"workers": 2}, False),
        (Shape(3000, 1024, "uint8", 10), {"memory_limit": "1GB"}, False),
        (Shape(70_000, 1024, "uint8", 10), {}, False),
        (Shape(2000, 2048, "uint8", 10), {}, False),
        (Shape(1, 384, "float32", 0, files=1, worker_bytes=10**9), {}, True),
        (Shape(1000, 384, "float32", 0, files=1000, worker_bytes=10**9), {}, False),
    ],
)
def test_larger_jobs_and_sized_clusters_get_processes(shape, options, in_threads):
    with Pool(ClusterOptions(**options)) as pool:
        pool.expect(shape)
        assert pool.in_threads == in_threads


def test_a_large_source_is_known_at_a_glance(photos, tmp_path):
    (tmp_path / "rows.npy").touch()
    os.truncate(tmp_path / "rows.npy", 10**8)
    sources = [tmp_path / "rows.npy", tmp_path, photos / "class 0", "s3://bucket/photos"]
    assert [threads.looks_large(str(source)) for source in sources] == [True, True, False, False]


@pytest.mark.slow
def test_a_nightly_job_outlives_an_image_that_crashes_its_decoder(machine, copied, out, tmp_path):
    shutil.rmtree(copied / "class 2")
    machine.job(copied, tmp_path / "clean").finish()
    shutil.copy(copied / "class 1/0.png", copied / "class 1/poison.png")
    (tmp_path / "sitecustomize.py").write_text(CRASH)
    crashing = {"PYTHONPATH": f"{tmp_path}:{machine.env['PYTHONPATH']}"}
    machine.job(copied, out, **crashing).finish(-signal.SIGKILL)
    for _ in range(2):
        machine.job(copied, out, **crashing).finish()
        assert [row["id"] for row in table(out / "rejected.csv")] == ["class 1/poison.png"]
        assert (out / "accuracy.csv").read_bytes() == (tmp_path / "clean/accuracy.csv").read_bytes()
