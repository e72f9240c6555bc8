"""Nothing is deleted, overwritten or unpublished but what dr-dask wrote and is writing anew."""

import json
import os
import shutil

import numpy as np
import pytest

from dr_dask.errors import InputError
from dr_dask.pipeline.saved import SavedModel
from dr_dask.store import history
from dr_dask.store.location import Location
from tests import oracle
from tests.operations.rig import snapshot
from tests.support import record, table


@pytest.fixture
def rows(tmp_path):
    return oracle.saved(tmp_path, *oracle.blobs(40, 6))


@pytest.fixture
def night(dr, rows, out):
    """A small job whose results differ with `dims`, so that the night before is pruned."""

    def run(dims, *more, source=rows, folder=out):
        return dr("reduce", source, "--out", folder, "--dims", dims, "--keep", 1, *more).stderr

    return run


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"mine: {name}")
    return lambda: all((folder / name).read_text() == f"mine: {name}" for name in names)


def kept(out, stem):
    return [file.read_text() for file in out.glob(f"{stem}.kept-*")]


@pytest.mark.parametrize("is_linked", [False, True])
def test_other_files_in_cache_runs_and_scratch_stay(night, out, tmp_path, is_linked):
    night(1)
    first = record(out)
    names = ["a.txt", "data/set/b.json", "model/weights", f"joblib/{'0' * 32}/c.json", "2024/d.csv"]
    checks = [put(out / first["results"], "notes.txt")]
    for area in ("cache", "runs", "scratch"):
        checks.append(put(out / area, *names))
        if is_linked:
            (out / area).symlink_to(shutil.move(out / area, tmp_path / area))
    night(2)
    assert all(check() for check in checks) and (out / "scratch").is_symlink() == is_linked
    assert not (out / first["folder"]).exists() and not (out / first["results"] / "embedding").exists()


def test_two_folders_may_share_a_linked_cache(night, out, tmp_path):
    night(1)
    (out / "cache").symlink_to(shutil.move(out / "cache", tmp_path / "disk"))
    other = shutil.copytree(out, tmp_path / "other", symlinks=True)
    night(1, folder=other)
    night(2)
    assert (other / record(other)["results"] / "embedding/c/0/0").exists()


def test_inputs_within_the_folder_stay(night, rows, out):
    night(1, "--export", "csv")
    for dims, place in enumerate(["scratch", "cache/data", record(out)["folder"]], 2):
        (out / place).mkdir(exist_ok=True)
        source = shutil.copy(rows, out / place)
        night(dims, "--export", "csv", source=source)
        assert os.path.exists(source)
    exported = (out / "reduced.csv").read_bytes()
    assert "is an input" in night(1, "--export", "csv", source=out / "reduced.csv")
    history.status(Location.of(out))
    assert (out / "reduced.csv").read_bytes() == exported


def test_a_users_file_with_a_results_name_is_kept(night, out):
    night(1)
    put(out, "reduced.csv")
    assert "reduced.kept-" in night(1, "--export", "csv")
    assert kept(out, "reduced") == ["mine: reduced.csv"] and len(table(out / "reduced.csv")) == 40
    put(out, "reduced.csv")
    night(2)
    assert kept(out, "reduced") == ["mine: reduced.csv"] * 2 and not (out / "reduced.csv").exists()


def as_released(out):
    """Without the keys that the first release did not write."""
    for file in [out / "run.json", *out.glob("runs/*/run.json")]:
        status, found = file.stat(), json.loads(file.read_text())
        file.write_text(
            json.dumps({k: v for k, v in found.items() if k not in ("digests", "checksum", "largest")})
        )
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("is_old", [False, True])
def test_edits_are_kept_and_a_move_is_no_edit(dr, night, out, tmp_path, is_old):
    night(1, "--export", "csv", folder=tmp_path / "first")
    shutil.copytree(tmp_path / "first", out)
    if is_old:
        as_released(out)
    assert "kept" not in dr("status", out).stderr
    run, exported = out / record(out)["folder"], (out / "reduced.csv").read_text()
    put(out, "reduced.csv", "history.csv")
    assert "reduced.kept-" in dr("status", out).stderr
    assert (out / "reduced.csv").read_text() == exported and kept(out, "reduced") == ["mine: reduced.csv"]

    check = put(run, "reduced.csv", "figures/mine.png")
    assert "added or edited" in night(1, "--export", "csv")
    assert (out / "reduced.csv").read_text() == exported and kept(out, "history") == ["mine: history.csv"]
    night(2)
    assert check() and not (run / "rejected.csv").exists() and len(list(out.glob("*.kept-*"))) == 2


def test_an_edited_record_is_kept(night, out):
    night(1)
    edited = json.dumps(record(out) | {"note": "mine"})
    (out / "run.json").write_text(edited)
    night(2)
    night(3)
    assert kept(out, "run") == [edited]


def test_no_command_unpublishes_anothers_results(dr, night, rows, undisturbed, out, tmp_path):
    study, model, found = (
        shutil.copytree(undisturbed.out, tmp_path / "study"),
        tmp_path / "model",
        tmp_path / "found",
    )
    night(1)
    night(2, folder=model)
    dr("predict", model, rows, "--out", found)
    (tmp_path / "link").symlink_to(model)
    other = shutil.copy(rows, tmp_path / "other.npz")
    for *arguments, folder in [
        ("predict", model, rows, study),
        ("predict", model, rows, out),
        ("predict", model, rows, tmp_path / "link"),
        ("reduce", rows, study),
        ("reduce", rows, "--model", model, study),
        ("reduce", rows, "--model", model, out),
        ("run", other, out),
        ("run", rows, found),
    ]:
        before = snapshot(folder)
        assert "another --out" in dr(*arguments, "--out", folder, status=2).stderr
        assert snapshot(folder) == before


def test_a_study_outlasts_a_reduce_of_its_source(dr, undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed.out, tmp_path / "study")
    study, accuracy = record(folder), (folder / "accuracy.csv").read_bytes()
    dr("reduce", study["job"]["source"], "--out", folder, "--dims", 2)
    assert (folder / study["folder"] / "accuracy.csv").read_bytes() == accuracy
    assert (folder / study["folder"] / "report.html").exists() and (folder / study["results"]).exists()


def test_ingest_leaves_the_results_published(dr, night, out, tmp_path):
    night(1)
    before = record(out)
    oracle.saved(tmp_path, *oracle.blobs(50, 6))
    assert "50 rows" in dr("ingest", before["job"]["source"], "--out", out, "--keep", 1).stdout
    assert all(record(out)[key] == before[key] for key in ("command", "data", "results", "counts"))
    assert (out / before["data"]).exists() and (out / before["results"]).exists()
    line = table(out / "history.csv")[-1]
    assert (line["command"], line["rows"], line["decoded"], line["best_pca"]) == ("ingest", "50", "50", "")
    night(1)
    assert record(out)["counts"]["reused"] == 50


def test_predict_goes_on_when_a_run_prunes_its_model(dr, night, rows, out, tmp_path, monkeypatch):
    night(1)
    night(2, folder=tmp_path / "next")
    first = SavedModel.of

    def then_replaced(*arguments):
        stored = first(*arguments)
        if (tmp_path / "next").exists():
            shutil.rmtree(out)
            (tmp_path / "next").rename(out)
        return stored

    monkeypatch.setattr(SavedModel, "of", then_replaced)
    dr("predict", out, rows, "--out", tmp_path / "found")
    assert record(tmp_path / "found")["delivered"]["dims"] == 2
    assert [run["state"] for run in table(tmp_path / "found/history.csv")] == ["done"]


def test_a_kept_run_opens_by_its_id(night, out):
    ids = []
    for dims in (1, 2, 2, 3):
        night(dims, "--keep", 2)
        ids.append(record(out)["run"])
    folder = Location.of(out)
    assert [history.published(folder, run)["delivered"]["dims"] for run in ids[1:]] == [2, 2, 3]
    with pytest.raises(InputError, match=f"no longer keeps .*{ids[-1]}"):
        history.published(folder, ids[0])
    with pytest.raises(InputError, match="has no run"):
        history.published(folder, "../..")


@pytest.fixture
def ingest(dr, out, tmp_path):
    features, digits = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 10

    def run(rows, *more, labels=digits, status=0):
        return dr(
            "ingest", oracle.saved(tmp_path, features[rows], labels[rows]), "--out", out, *more, status=status
        )

    return run


@pytest.mark.parametrize("is_old", [False, True])
def test_shrinking_is_measured_against_the_largest_source(ingest, out, is_old):
    ingest(slice(200))
    ingest(slice(105))
    if is_old:
        as_released(out)
    assert "had 200" in ingest(slice(55), status=1).stderr
    ingest(slice(55), "--allow-shrink")
    ingest(slice(40))


def test_a_class_may_be_relabelled_but_not_lost(ingest):
    rows = np.arange(200)
    label, merged = rows % 10, np.minimum(rows % 10, 8)
    ingest(rows[:150])
    assert "3 more" in ingest(rows[label < 6], status=1).stderr, "though the other classes have grown"
    ingest(rows[label < 6], "--normalize", "--allow-shrink")
    ingest(rows)
    ingest(rows[label < 6], "--normalize", status=1)
    ingest(rows, labels=merged)
    ingest(rows[(label > 0) | (rows < 120)], labels=merged)
    assert "'0' has 7 rows" in ingest(rows[(label > 0) | (rows < 70)], labels=merged, status=1).stderr
    ingest(rows[(label > 0) | (rows < 120)], labels=merged + 50)
    ingest(rows, "--normalize", labels=merged + 100)
