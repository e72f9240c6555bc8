"""The same job, night after night."""

import json
import shutil
import subprocess

import pytest

from tests.operations.rig import OPTIONS
from tests.support import ROOT, group, record, table

QUICK = ["--methods", "none", "--folds", "2", "--size", "16"]


def test_an_unchanged_job_needs_no_worker(dr, photos, undisturbed, out, monkeypatch):
    dr("run", photos, "--out", out, *OPTIONS)
    monkeypatch.setattr("dr_dask.cluster.Pool.client", property(lambda _: pytest.fail("it ran a task")))
    first = dr("run", photos, "--out", out, *OPTIONS, "--json")
    assert record(out)["counts"]["decoded"] == 0 and record(out)["counts"]["reused"] == 300
    assert json.loads(first.stdout) and (out / "accuracy.csv").read_bytes() == undisturbed.accuracy
    assert [run["decoded"] for run in table(out / "history.csv")] == ["300", "0"]


def test_adding_a_method_reuses_the_rest(dr, photos, undisturbed, out):
    dr("run", photos, "--out", out, *OPTIONS)
    work = [file for file in (out / "cache").rglob("*") if file.is_file() and file.name != "rejected.csv"]
    before = {file: file.stat().st_mtime_ns for file in work}
    dr("run", photos, "--out", out, *OPTIONS, "--methods", "none,pca,rp,lda,fa")
    assert {file: file.stat().st_mtime_ns for file in before} == before
    rows = table(out / "accuracy.csv")
    assert [row for row in rows if row["method"] != "fa"] == table(undisturbed.out / "accuracy.csv") != rows


def test_a_source_that_lost_most_images_fails_and_keeps_the_results(dr, copied, out):
    dr("run", copied, "--out", out, *QUICK)
    published = {name: (out / name).read_bytes() for name in ("run.json", "accuracy.csv")}
    for file in copied.glob("*/??.png"):
        file.unlink()
    assert "--allow-shrink" in dr("run", copied, "--out", out, *QUICK, status=1).stderr
    assert {name: (out / name).read_bytes() for name in published} == published
    assert len(group(out, "data")["features"][:]) == 300
    assert "State: failed" in dr("status", out).stdout

    dr("run", copied, "--out", out, *QUICK, "--allow-shrink")
    history = table(out / "history.csv")
    assert [(run["state"], run["rows"]) for run in history] == [
        ("done", "300"),
        ("failed", ""),
        ("done", "30"),
    ]
    assert float(history[-1]["best_none"]) == pytest.approx(
        float(table(out / "accuracy.csv")[0]["accuracy"]), abs=0.01
    )


def test_fail_below_fails_every_night_and_still_publishes(dr, photos, undisturbed, out):
    shutil.copytree(undisturbed.out, out)
    best = max(float(row["accuracy"]) for row in table(out / "accuracy.csv"))
    for _ in range(2):
        assert (
            "--fail-below"
            in dr("run", photos, "--out", out, *OPTIONS, "--fail-below", best + 1, status=1).stderr
        )
        assert record(out)["job"]["fail_below"] == best + 1
    dr("run", photos, "--out", out, *OPTIONS, "--fail-below", best - 1)


def test_old_runs_and_their_data_are_pruned(dr, copied, out):
    records = []
    for number in range(3):
        (copied / f"class 0/{number}.png").unlink()
        dr("ingest", copied, "--out", out, "--keep", 2)
        records.append(record(out))
    assert [(out / one["folder"]).exists() for one in records] == [False, True, True]
    assert [(out / one["data"]).exists() for one in records] == [False, True, True]
    assert not (out / "scratch").exists()
    status = json.loads(dr("status", out, "--json").stdout)
    assert [run["rows"] for run in status["history"]] == [299, 298, 297]


def test_status_of_a_folder_that_is_not_ours(dr, photos, out):
    assert "does not exist" in dr("status", out, status=2).stderr
    assert "not an output folder" in dr("status", photos, status=2).stderr


@pytest.mark.slow
def test_the_cron_example_is_silent_until_a_run_fails(scheduled):
    [line] = [line for line in (ROOT / "jobs/nightly.cron").read_text().splitlines() if line[0] != "#"]
    assert "%" not in line, "cron reads it as a line break"

    def night():
        env = {"HOME": str(scheduled.parent), "PATH": "/usr/bin:/bin"}
        done = subprocess.run(
            line.split(maxsplit=5)[5], shell=True, env=env, cwd="/", capture_output=True, text=True
        )
        return done.stdout + done.stderr

    assert night() == ""
    assert {row["method"] for row in table(scheduled / "out/nightly/accuracy.csv")} == {"none", "pca"}
    shutil.rmtree(scheduled / "photos")
    assert "photos" in night().splitlines()[-1]
