"""Faults at chosen moments of a real run on one machine."""

import json
import random
import re
import shutil
import signal
import sys
from collections import Counter

import psutil
import pytest

from tests.operations.rig import Machine, Tripwire, is_alive, stage_of, wait_for
from tests.operations.servers import DASK, NO_DASHBOARD, need
from tests.support import group, record, table

WRITING_DATA = "cache/data/.*/features/c/"
KILLS = 20


def state(dr, out):
    return json.loads(dr("status", out, "--json").stdout)["state"]


def assert_whole(out, accuracy):
    assert (out / record(out)["folder"] / "accuracy.csv").read_bytes() == accuracy
    assert (out / "accuracy.csv").read_bytes() == accuracy
    assert group(out, "data")["features"][:].any(axis=1).all()
    assert (group(out, "results")["pca/neighbor"][:] >= 0).all()


def test_a_running_job_listens_on_loopback_only_and_holds_its_folder(dr, machine, photos, out, tripwire):
    tripwire.set(out, "hold", WRITING_DATA)
    run = machine.job(photos, out, "--workers", 2, **tripwire.env)
    run.reach(tripwire.tripped, "a worker was writing")
    family = run.family()
    sockets = [link for process in family for link in process.net_connections("inet")]
    assert {link.laddr.ip for link in sockets} == {"127.0.0.1"}
    assert sum(link.status == psutil.CONN_LISTEN for link in sockets) >= 3

    assert "Another run holds" in dr("run", photos, "--out", out, status=75).stderr
    assert state(dr, out) == "running"
    run.terminate()
    run.finish(128 + signal.SIGTERM)
    assert not any(map(is_alive, family))
    assert state(dr, out) == "stopped"


@pytest.mark.slow
def test_ctrl_c_stops_the_workers(dr, machine, photos, out, tripwire):
    tripwire.set(out, "hold", WRITING_DATA)
    run = machine.job(photos, out, **tripwire.env)
    run.reach(tripwire.tripped, "a worker was writing")
    family = run.family()
    run.send_signal(signal.SIGINT)
    run.finish(128 + signal.SIGINT)
    assert not any(map(is_alive, family))
    assert state(dr, out) == "stopped"


def blocks(writes):
    """The finished pieces of work among these writes. A pack is named for its content, in any folder."""
    found = (re.search(r"\w+\.pack$|^.*(\.npz$|/features/c/.*|/done/.*)", path) for path in writes)
    return {match[0] for match in found if match}


def seeded_moments(writes, number):
    """(stage, which of its writes). The stages are shared out among the tests, so each is killed in."""
    counts = Counter(map(stage_of, writes))
    stages = sorted(counts)[number % len(counts) :: KILLS]
    return [(stage, random.Random(number).randint(1, counts[stage])) for stage in stages]


@pytest.mark.slow
@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_run_resumes_to_the_same_bytes(machine, photos, undisturbed, out, tripwire, number):
    for moment in seeded_moments(undisturbed.writes, number):
        tripwire.set(out, "kill driver", *moment)
        machine.job(photos, out, "--workers", 2, **tripwire.env).finish(-signal.SIGKILL)
        before = blocks(tripwire.writes())
        tripwire.set(out)
        machine.job(photos, out, "--workers", 2, **tripwire.env).finish()
        assert_whole(out, undisturbed.accuracy)
        assert (out / "predictions.csv").read_bytes() == (undisturbed.out / "predictions.csv").read_bytes()
        repeated = before & blocks(tripwire.writes())
        assert len(repeated) <= 4, "more was redone than two workers had in hand"
        assert not (out / "scratch").exists() and len(list(out.glob("runs/*/"))) == 1
        shutil.rmtree(out)


@pytest.mark.slow
@pytest.mark.parametrize("at", [r"run\.json", r"best\.csv"])
def test_publishing_is_atomic(dr, machine, photos, undisturbed, out, tripwire, at):
    shutil.copytree(undisturbed.out, out)
    dr("status", out)
    tripwire.set(out, "kill driver", at)
    machine.job(photos, out, "--seed", 1, **tripwire.env).finish(-signal.SIGKILL)
    published = at != r"run\.json"
    assert record(out)["job"]["seed"] == int(published)
    assert state(dr, out) == ("done" if published else "killed")
    folder = out / record(out)["folder"]
    assert_whole(out, (folder / "accuracy.csv").read_bytes() if published else undisturbed.accuracy)
    assert all((out / name).read_bytes() == (folder / name).read_bytes() for name in record(out)["files"])


@pytest.mark.slow
def test_a_killed_worker_costs_time_only(machine, photos, undisturbed, out, tripwire):
    tripwire.set(out, "kill worker", WRITING_DATA)
    assert "was killed" in machine.job(photos, out, **tripwire.env).finish()
    assert "was killed" not in undisturbed.log
    assert_whole(out, undisturbed.accuracy)


@pytest.mark.slow
def test_an_image_that_crashes_its_worker_costs_that_image_only(machine, copied, undisturbed, out, tripwire):
    shutil.copy(copied / "class 1/0.png", copied / "class 1/poison.png")
    machine.job(copied, out, **tripwire.env).finish()
    assert [row["id"] for row in table(out / "rejected.csv")] == ["class 1/poison.png"]
    assert_whole(out, undisturbed.accuracy)


@pytest.fixture
def scheduler(machine, tripwire):
    """Someone else's cluster, which the machine's cluster.yaml names."""
    file = machine.folder / "scheduler.json"
    place = ["--host", "127.0.0.1", "--scheduler-file", file, *NO_DASHBOARD]
    scheduler = machine.start(*DASK, "scheduler", "--port", 0, *place)
    machine.start(*DASK, "worker", "--nthreads", 1, "--no-nanny", *place, **tripwire.env)
    (machine.folder / "cluster.yaml").write_text("scheduler_file: scheduler.json")
    return scheduler


@pytest.mark.slow
def test_a_lost_scheduler_ends_the_run(machine, scheduler, photos, out, tripwire):
    tripwire.set(out, "hold", WRITING_DATA)
    timeout = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    run = machine.job(photos, out, "--cluster", machine.folder / "cluster.yaml", **timeout)
    run.reach(tripwire.tripped, "a worker was writing")
    scheduler.end()
    assert "The scheduler went away" in run.finish(1)


@pytest.mark.slow
def test_a_dead_runs_leftover_task_cannot_spoil_the_next_run(
    dr, machine, scheduler, copied, photos, undisturbed, out, tripwire
):
    shutil.copy(copied / "class 1/0.png", copied / "class 0/0.png")
    tripwire.set(out, "hold", WRITING_DATA)
    dead = machine.job(copied, out, "--cluster", machine.folder / "cluster.yaml")
    dead.reach(tripwire.tripped, "a worker was writing")
    dead.end()
    assert state(dr, out) == "killed"

    shutil.copy(photos / "class 0/0.png", copied / "class 0/0.png")
    late = out / [path for path in tripwire.writes() if re.match(WRITING_DATA, path)][0]
    other = Tripwire(machine.folder / "other")
    other.set(out, "hold", r"run\.json")
    run = machine.job(copied, out, **other.env)
    run.reach(other.tripped, "it was about to publish")
    tripwire.release()
    wait_for(late.exists, "the late write")
    other.release()
    run.finish()
    assert_whole(out, undisturbed.accuracy)
    assert (group(out, "data")["features"][:] == group(undisturbed.out, "data")["features"][:]).all()


@pytest.mark.slow
def test_a_full_disk_keeps_the_published_results(dr, photos, undisturbed, tmp_path):
    need("mount", "nsenter")
    disk, ready = tmp_path / "disk", tmp_path / "ready"
    disk.mkdir()
    with Machine(tmp_path / "logs") as outside:
        script = 'mount -t tmpfs -o size=64m none "$0" && cp -a "$1" "$0/out" && touch "$2" && exec sleep 900'
        holder = outside.start("unshare", "--mount", "sh", "-c", script, disk, undisturbed.out, ready)
        holder.reach(ready.exists, "the disk was mounted")
        inside = outside.enter_context(
            Machine(tmp_path / "logs", ["nsenter", f"--target={holder.pid}", "--mount"])
        )
        for number, room in enumerate((0, 60_000, 400_000)):
            inside.run(sys.executable, "-c", FILL, disk, room)
            assert "The disk is full" in inside.job(photos, disk / "out", "--seed", 1).finish(1)
            inside.run("cp", "-a", disk / "out", tmp_path / f"seen-{number}")
            assert_whole(tmp_path / f"seen-{number}", undisturbed.accuracy)
        inside.run("rm", disk / "filler")
        inside.job(photos, disk / "out", "--seed", 1).finish()


FILL = """
import os, shutil, sys
with open(sys.argv[1] + "/filler", "wb") as file:
    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(sys.argv[1]).free - int(sys.argv[2]))
"""
