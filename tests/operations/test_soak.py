"""Seeded kills at the writes of every stage of every kind of job. DR_DASK_KILLS says how many."""

import os
import random
import shutil
import signal
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import dr_dask
from tests import oracle
from tests.operations.rig import Machine, Tripwire, is_alive, stage_of, wait_for
from tests.support import COMMAND, record

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("DR_DASK_KILLS", 25))
VICTIMS = ("kill worker", "kill driver", "kill worker", "kill all", "kill worker")
"""Where there is no worker yet, the driver stands in. A queue kills all processes at once."""
EACH = len(VICTIMS)
STUDY = ["--dims", "2,5", "--repeats", 2]
JOBS = {  # All but the last follow a published run of fewer rows, so they list changes and test for drift.
    "votes": ["run", "photos", *STUDY, "--size", 8, "--folds", 3, "--vote", "1,3", "--export", "csv"],
    "test split": ["run", "photos", *STUDY, "--size", 8, "--test-split", "val", "--scaling", "whiten"],
    "recall": ["run", "rows.csv", *STUDY, "--folds", 3, "--missing", "mean", "--precision", "float32,int8"],
    "stored model": ["reduce", "photos", "--model", "model", "--export", "npy"],
    "first night": ["run", "rows.npz", *STUDY, "--folds", 3, "--queries", 60],
}


class Job(NamedTuple):
    arguments: list
    before: Path
    """The output folder as the job finds it."""
    outcome: dict
    writes: Counter


def write_sources(home, rows):
    features, labels = oracle.blobs(120, 6)
    oracle.saved(home, features, labels, "rows.npz")
    features[::17, 2] = np.nan
    pd.DataFrame(features[:rows]).add_prefix("x").to_csv(home / "rows.csv", index=False)


def until_all_have_ended(run):
    family = set()
    wait_for(lambda: family.update(run.family()) or run.poll() is not None, "the run's end")
    wait_for(lambda: not any(map(is_alive, family)), "the workers' end")
    return run.returncode


def outcome(out):
    """All that must not depend on a kill, of the first run to publish these rows. Only times may."""
    runs = [dr_dask.open(out, run["run"]) for run in dr_dask.status(out)["history"] if run["state"] == "done"]
    own = next(run.record for run in runs if run.record["key"] == record(out)["key"])
    timed = ("timing.csv", "report.html", "figures/costs.svg", "figures/history.svg")
    found = {name: (out / own["folder"] / name).read_bytes() for name in own["files"] if name not in timed}
    for name in ("data", "test", "results"):
        files = [file for file in (out / own[name]).rglob("*") if file.is_file()] if own[name] else []
        found |= {str(file.relative_to(out)): file.read_bytes() for file in files}
    return found | {"changes": own["changes"], "delivered": own["delivered"]}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Gives each job by its name, as it ran undisturbed."""
    home = tmp_path_factory.mktemp("soak")
    photos, tripwire = home / "photos", Tripwire(home / "tripwire")
    oracle.photos(photos / "train", 60), oracle.photos(photos / "val", 18, seed=1)
    write_sources(home, 100)
    paths = ("photos", "rows.csv", "rows.npz", "model")
    lines = {name: [home / one if one in paths else one for one in line] for name, line in JOBS.items()}
    with Machine(home / "logs") as machine:
        machine.run(*COMMAND, "reduce", photos, "--out", home / "model", "--dims", 4, "--size", 8)
        for name in list(JOBS)[:-1]:
            machine.run(*COMMAND, *lines[name], "--out", home / name)
        (home / "first night").mkdir()
        write_sources(home, 120)
        for path in oracle.photos(photos / "train", 24, seed=2).glob("*/2-*.png"):
            ImageOps.invert(Image.open(path)).save(path)
        (photos / "train/cat/0-0.png").unlink()
        (photos / "train/dog/0-1.png").rename(photos / "train/fox/0-1.png")
        shutil.copy(photos / "train/cat/0-3.png", photos / "val/cat/1-0.png")

        @cache
        def job(name):
            out, arguments = (
                shutil.copytree(home / name, home / f"{name}-after"),
                [*lines[name], "--workers", 2],
            )
            tripwire.set(out)
            machine.run(*COMMAND, *arguments, "--out", out, **tripwire.env)
            assert name == "first night" or record(out)["changes"]["drift"]["tested"] >= 20
            return Job(arguments, home / name, outcome(out), Counter(map(stage_of, tripwire.writes())))

        yield job


def traps(name, writes, turn):
    """A job's turns go through its stages in a seeded order."""
    order, chance = random.Random(name).sample(sorted(writes), len(writes)), random.Random(f"{name} {turn}")
    stages = [order[(turn * EACH + at) % len(order)] for at in range(EACH)]
    return [
        (victim, stage, chance.randint(1, writes[stage]))
        for victim, stage in zip(VICTIMS, stages, strict=True)
    ]


@pytest.mark.parametrize("number", range(KILLS // EACH))
def test_kills_change_no_byte(jobs, machine, tripwire, tmp_path, out, number, record_property):
    """One night's job is started again until it has outlived its kills."""
    turn, name = number // len(JOBS), list(JOBS)[number % len(JOBS)]
    job, temporary = jobs(name), tmp_path / "temporary"
    tripwire.set_all(out, planned := traps(name, job.writes, turn))
    shutil.copytree(job.before, out)
    temporary.mkdir()
    for _ in range(1 + EACH):
        run = machine.start(*COMMAND, *job.arguments, "--out", out, TMPDIR=str(temporary), **tripwire.env)
        if until_all_have_ended(run) != -signal.SIGKILL:
            break
    run.finish()
    assert len(tripwire.victims()) == EACH
    record_property("kills", [name, len(job.writes), [trap[1] for trap in planned], tripwire.victims()])

    found, published = outcome(out), record(out)
    assert [name for name in {*found, *job.outcome} if found.get(name) != job.outcome.get(name)] == []
    for file in published["files"]:
        assert (out / file).read_bytes() == (out / published["folder"] / file).read_bytes()
    assert {f"runs/{folder.name}" for folder in out.glob("runs/*/")} == set(published["kept"])
    assert [*out.rglob("*.partial"), *out.glob("scratch"), *out.glob("*.kept-*"), *temporary.iterdir()] == []
