"""What a run says of the one before it."""

import csv
import json
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import dr_dask
from dr_dask.planning import costs
from dr_dask.stages.results import group as results_group
from dr_dask.stages.rows import passes
from tests import oracle
from tests.support import group, record, table

STUDY = ["--methods", "none,pca", "--dims", 4, "--folds", 3, "--size", 8]
SMALL = {"methods": "pca", "dims": 3, "folds": 2, "audit": False, "quiet": True}
KINDS = ("added", "removed", "replaced", "relabelled")


def listed(out):
    return sorted(tuple(row.values()) for row in table(out / "changes.csv"))


def counted(changes):
    return [changes[kind] for kind in KINDS]


def a_days_work(photos):
    """Changes these photos, and gives the lines that must list it."""
    oracle.photos(photos, 1, seed=7)
    (photos / "dog/0-1.png").unlink()
    ImageOps.mirror(Image.open(photos / "cat/0-3.png")).save(photos / "cat/0-3.png")
    (photos / "fox/0-2.png").rename(photos / "dog/0-2.png")
    (photos / "fox/0-5.png").rename(photos / "cat/=moved.png")
    (photos / "cat/0-6.png").rename(photos / "cat/renamed.png")
    (photos / "cat/0-9.png").touch()
    return [
        ("cat/0-3.png", "replaced", "cat", "cat"),
        ("cat/0-6.png", "removed", "cat", ""),
        ("cat/7-0.png", "added", "", "cat"),
        ("cat/=moved.png", "relabelled", "fox", "cat"),
        ("cat/renamed.png", "added", "", "cat"),
        ("dog/0-1.png", "removed", "dog", ""),
        ("dog/0-2.png", "relabelled", "fox", "dog"),
    ]


def test_a_night_of_changes_and_two_without(dr, tmp_path, out):
    photos = oracle.photos(tmp_path / "photos", 45)
    dr("run", photos, "--out", out, *STUDY, "--keep", 2)
    first = record(out)
    assert first["changes"] is None and listed(out) == []
    expected = a_days_work(photos)
    said = dr("run", photos, "--out", out, *STUDY, "--keep", 2).stdout
    second, status = record(out), json.loads(dr("status", out, "--json").stdout)
    assert listed(out) == expected
    assert counted(second["changes"]) == [2, 2, 1, 2] and second["changes"]["since"] == first["run"]
    assert second["changes"]["score"]["before"] == max(first["best"].values())
    assert status["changes"] == status["history"][-1]["changes"] == second["changes"]
    for text in (said, dr("status", out).stdout, (out / "report.html").read_text()):
        assert "2 added, 2 removed, 1 replaced, 2 relabelled" in text
    assert counted(table(out / "history.csv")[-1]) == ["2", "2", "1", "2"]
    assert "Delivered dimensions" in (out / "figures/history.svg").read_text()
    assert {row["id"] for row in table(out / "unfamiliar.csv")} == {"cat/7-0.png", "cat/0-3.png"}
    dr("run", photos, "--out", tmp_path / "fresh", *STUDY)
    for name in ("accuracy.csv", "predictions.csv", "clean.csv"):
        assert (out / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes()

    folders = []
    for _ in range(2):
        assert "no row has changed" in dr("run", photos, "--out", out, *STUDY, "--keep", 2).stdout
        assert listed(out) == [] and counted(record(out)["changes"]) == [0, 0, 0, 0]
        assert "no row has changed" in (out / "report.html").read_text()
        assert not (out / "unfamiliar.csv").exists()
        folders.append(record(out)["folder"])
    assert folders[0] == folders[1]
    opened = [dr_dask.open(out, run=run["run"]) for run in dr_dask.status(out)["history"]]
    assert [len(one.changes) for one in opened] == [0, 7, 0, 0]
    assert [len(one.embedding.compute()) for one in opened] == [45] * 4
    assert opened[0].accuracy.to_dict("records")[0]["accuracy"] == first["accuracy"][0]["accuracy"]
    assert not list(out.glob("*.kept-*"))

    (photos / "cat/0-0.png").unlink()
    dr("run", photos, "--out", out, *STUDY, "--keep", 2)
    assert len(dr_dask.open(out, run=second["run"]).changes) == 7
    with pytest.raises(dr_dask.InputError, match="no longer keeps"):
        dr_dask.open(out, run=first["run"])


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_compared_by_its_members(dr, tmp_path, out, kind):
    photos = oracle.photos(tmp_path / "photos", 15)
    dr("ingest", shutil.make_archive(tmp_path / "all", kind, photos), "--out", out)
    expected = a_days_work(photos)
    dr("ingest", shutil.make_archive(tmp_path / "all", kind, photos), "--out", out)
    assert listed(out) == expected


def test_rows_made_in_another_way_are_not_called_replaced(dr, tmp_path, out):
    photos = oracle.photos(tmp_path / "photos", 15)
    dr("reduce", photos, "--out", out, "--size", 8)
    (photos / "dog/0-1.png").unlink()
    said = dr("reduce", photos, "--out", out, "--size", 4, "--fail-drift", "--quiet").stderr
    assert listed(out) == [("dog/0-1.png", "removed", "dog", "")]
    assert "--fail-drift could test nothing" in said


def test_lost_rows_of_the_last_run_do_not_stop_this_one(dr, tmp_path, out):
    photos = oracle.photos(tmp_path / "photos", 15)
    dr("ingest", photos, "--out", out)
    (out / record(out)["data"] / "id/c/0").write_bytes(b"damaged")
    (photos / "dog/0-1.png").unlink()
    assert "cannot be compared" in dr("ingest", photos, "--out", out).stdout
    assert counted(record(out)["changes"]) == [None] * 4


@pytest.fixture
def small_blocks(monkeypatch):
    """Many tasks, as a large source has."""
    monkeypatch.setattr(costs, "PASS_ROWS", 64)
    monkeypatch.setattr(passes, "FEW_ROWS", 0)


@pytest.mark.parametrize("seed", range(2))
def test_a_table_with_ids_is_compared_as_pandas_joins_it(dr, tmp_path, out, small_blocks, seed):
    """Few values, so that most rows have a double; and gaps, whose filling moves with every row."""
    random = np.random.default_rng(seed)

    def rows(ids):
        frame = pd.DataFrame(
            random.integers(3, size=(len(ids), 2)) + 0.5, [f"r{id}" for id in ids], ["x", "y"]
        )
        frame.loc[random.random(len(ids)) < 0.1, "x"] = np.nan
        return frame.assign(label=random.choice(["a", "b", "=c"], len(ids))).rename_axis("id")

    old = rows(range(200))
    new = pd.concat([old.iloc[60:], rows([*range(20, 60), *range(200, 230)])]).sample(
        frac=1, random_state=seed
    )
    for frame in (old, new):
        frame.to_csv(tmp_path / "rows.csv")
        dr("ingest", tmp_path / "rows.csv", "--out", out, "--missing", "mean")
    both = (
        old.fillna(-1).add_suffix("0").join(new.fillna(-1), how="outer").fillna({"label0": "", "label": ""})
    )
    tests = [
        both.label0 == "",
        both.label == "",
        (both.x0 != both.x) | (both.y0 != both.y),
        both.label0 != both.label,
    ]
    both["change"] = np.select(tests, KINDS, "")
    expected = both[both.change != ""][["change", "label0", "label"]].itertuples()
    assert sorted(dr_dask.open(out).changes.itertuples(index=False)) == sorted(expected)
    assert set(both.change) == {"", *KINDS} and "'=c" in (out / "changes.csv").read_text()


def test_moved_means_replace_no_normalized_row(dr, tmp_path, out, small_blocks):
    values = np.random.default_rng(0).normal(size=(120, 3))
    values[::3, 0] = np.nan
    frame = pd.DataFrame(values, [f"r{n}" for n in range(120)], list("xyz")).rename_axis("id")
    frame["label"] = ["a", "b"] * 60
    for rows in (100, 120):
        frame[:rows].to_csv(tmp_path / "rows.csv")
        dr("ingest", tmp_path / "rows.csv", "--out", out, "--missing", "mean", "--normalize")
        frame.loc["r3", "y"] += 1e-9
    changes = dr_dask.open(out).changes
    assert changes.groupby("change").id.apply(list).to_dict() == {
        "added": frame.index[100:].tolist(),
        "replaced": ["r3"],
    }


@pytest.mark.parametrize("kind", ["array", "images", "table"])
def test_rows_without_ids_are_followed_when_a_deletion_renumbers_them(dr, tmp_path, out, small_blocks, kind):
    random, first = np.random.default_rng(0), int(kind == "table")
    rows, labels = random.integers(256, size=(150, 16), dtype=np.uint8), np.array(["a", "b", "c"] * 50, "U3")

    def ingest(rows, labels):
        if kind == "table":
            pd.DataFrame(rows).add_prefix("x").assign(label=labels).to_csv(tmp_path / "rows.csv", index=False)
            return dr("ingest", tmp_path / "rows.csv", "--out", out)
        is_images = kind == "images"
        source = oracle.saved(tmp_path, rows.reshape(-1, 4, 4) if is_images else rows / 2, labels)
        return dr("ingest", source, "--out", out, *(["--size", 3] if is_images else []))

    ingest(rows[:-2], labels[:-2])
    rows[3] += 1
    labels[100] = "new"
    ingest(np.delete(rows, 10, axis=0), np.delete(labels, 10))
    expected = [(3, "replaced", "a", "a"), (10, "removed", "b", ""), (99, "relabelled", "b", "new")]
    expected += [(147, "added", "", "b"), (148, "added", "", "c")]
    assert listed(out) == sorted((str(first + row), *rest) for row, *rest in expected)


def test_a_test_splits_rows_are_compared_too(dr, tmp_path, out):
    photos = tmp_path / "photos"
    oracle.photos(photos / "train", 15), oracle.photos(photos / "val", 6, seed=1)
    dr("run", photos, "--out", out, *STUDY, "--test-split", "val", "--no-audit")
    (photos / "val/cat/1-0.png").rename(photos / "val/dog/1-0.png")
    dr("run", photos, "--out", out, *STUDY, "--test-split", "val", "--no-audit")
    assert listed(out) == [("val/dog/1-0.png", "relabelled", "cat", "dog")]


def test_drift_is_published_then_fails_and_shows_the_odd_images(dr, tmp_path, out):
    photos = oracle.photos(tmp_path / "photos", 90)
    job = tmp_path / "job.yaml"
    job.write_text("{source: photos, out: out, methods: pca, dims: 4, folds: 3, size: 8, fail_drift: true}")
    dr("run", job)
    oracle.photos(photos, 30, seed=1)
    assert "No drift" in dr("run", job).stdout
    shutil.copytree(out, tmp_path / "anonymous")
    oracle.photos(photos, 30, seed=2)
    odd = {f"{path.parent.name}/{path.name}" for path in photos.glob("*/2-1?.png")}
    for id in odd:
        ImageOps.invert(Image.open(photos / id)).save(photos / id)
    said = dr("run", job, "--quiet", status=1).stderr
    assert "Warning: Drift" in said and "--fail-drift" in said and record(out)["counts"]["rows"] == 150
    assert {row["id"] for row in table(out / "unfamiliar.csv")[:10]} == odd
    section = (out / "report.html").read_text().split("<!-- changes -->")[1]
    assert set(re.findall(r"\w+/[\d-]+\.png", section)[:10]) == odd and "<img" in section
    assert [run["drift"] for run in table(out / "history.csv")] == ["", "false", "true"]
    dr("run", job)

    dr("run", job, "--out", tmp_path / "anonymous", "--anonymous", "--no-fail-drift")
    page = (tmp_path / "anonymous/report.html").read_text()
    assert "Drift:" in page and "<img" not in page and ".png" not in page


def test_python_raises_with_the_published_results(out):
    rows, labels = oracle.blobs(400, 6)
    dr_dask.run(rows[:300], out, labels=labels[:300], fail_drift=True, fail_drop=1, **SMALL)
    rows[300:] += 1
    with pytest.raises(dr_dask.DriftError) as raised:
        dr_dask.run(rows, out, labels=labels, fail_drift=True, **SMALL)
    assert raised.value.results.record == record(out) and len(raised.value.results.changes) == 100
    before = record(out)["best"]["pca"]
    with pytest.raises(dr_dask.BelowError, match="--fail-drop 5") as raised:
        dr_dask.run(rows, out, labels=np.roll(labels, 1), fail_drift=True, fail_drop=5, **SMALL)
    assert f"fell by {before - record(out)['best']['pca']:.2f} points" in str(raised.value)


def test_fail_drop_follows_one_settings_recall_and_a_new_setting_is_a_warning(dr, tmp_path, out):
    flat, source = oracle.blobs(200, 8)[0], tmp_path / "rows.npy"
    study = [
        "run",
        source,
        "--out",
        out,
        "--methods",
        "pca",
        "--dims",
        "2,7",
        "--target-recall",
        70,
        "--no-audit",
        "-q",
    ]
    np.save(source, flat * [1, 1, 0, 0, 0, 0, 0, 0.01])
    assert dr(*study).stderr == ""
    [before] = [
        row["recall"] for row in record(out)["fidelity"] if row["dims"] == 2 and row["method"] == "pca"
    ]
    shutil.copytree(out, tmp_path / "lenient")
    np.save(source, flat)
    said = dr(*study, "--fail-drop", 10, status=1).stderr
    [after] = [
        row["recall"] for row in record(out)["fidelity"] if row["dims"] == 2 and row["method"] == "pca"
    ]
    assert f"The recall fell by {before - after:.2f} points" in said
    assert "Warning: The delivered setting changed from pca at 2 dimensions to pca at 7 dimensions" in said
    assert dr(*study, "--fail-drop", 10).stderr == ""
    dr(*study, "--out", tmp_path / "lenient", "--fail-drop", before - after + 0.01)


def test_a_rerun_names_what_else_changed_and_compares_only_like_recalls(out):
    rows, test = np.split(oracle.blobs(260, 8)[0], [200])
    study = {
        "methods": "pca",
        "dims": 5,
        "target_recall": 10,
        "audit": False,
        "fail_drop": 0.01,
        "quiet": True,
    }
    dr_dask.run(rows, out, test=test, **study)
    again = dr_dask.run(rows, out, test=test, recall_at=1, **study)
    assert again.record["changes"]["score"] is None and "test set" not in str(again)
    said = str(dr_dask.run(rows, out, test=test[:50], metric="cosine", scaling="whiten", **study))
    assert "no row has changed. The test set is another." in said
    assert "changed from pca at 5 dimensions to pca at 5 dimensions (whiten, cosine)." in said


def test_a_history_with_the_earlier_columns_is_not_taken_for_an_edited_one(dr, tmp_path, out):
    source = oracle.saved(tmp_path, *oracle.blobs(20, 3))
    dr("ingest", source, "--out", out)
    lines = list(csv.reader((out / "history.csv").read_text().splitlines()))
    (out / "history.csv").write_text(
        "".join(",".join(line[: lines[0].index("added")]) + "\n" for line in lines)
    )
    dr("ingest", source, "--out", out)
    assert not list(out.glob("*.kept-*")) and table(out / "history.csv")[1]["added"] == "0"


@pytest.mark.parametrize("options", [["--method", "pca"], ["--method", "rp", "--precision", "int8"]])
def test_a_stored_model_projects_only_new_and_changed_rows(dr, tmp_path, out, monkeypatch, options):
    photos, model, projected = oracle.photos(tmp_path / "photos", 30), tmp_path / "model", Counter()
    projector = results_group.projector

    def counting(*arguments):
        return lambda rows: projected.update(rows=len(rows)) or projector(*arguments)(rows)

    def refreshed():
        projected.clear()
        dr("reduce", photos, "--out", out, "--model", model)
        count = projected["rows"]
        assert record(out)["counts"]["projected"] == count
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        dr("reduce", photos, "--out", tmp_path / "fresh", "--model", model)
        own, fresh = (group(one, "results")["embedding"][:] for one in (out, tmp_path / "fresh"))
        assert own.dtype == fresh.dtype and (own == fresh).all()
        return count

    monkeypatch.setattr(results_group, "projector", counting)
    monkeypatch.setattr(costs, "PASS_ROWS", 8)
    dr("reduce", photos, "--out", model, "--dims", 4, "--size", 8, *options)
    assert refreshed() == 30
    a_days_work(photos)
    assert refreshed() == 2
    dr("reduce", photos, "--out", model, "--dims", 4, "--size", 8, *options)
    (photos / "cat/0-0.png").unlink()
    assert refreshed() == 29, "the model, or rp's quantizer, was fitted again"


def test_fail_drop_warns_where_it_has_no_score_to_compare_with(dr, tmp_path, out):
    source = oracle.saved(tmp_path, *oracle.blobs(60, 4))
    study = ["run", source, "--out", out, "--methods", "pca", "--dims", 3, "--no-audit"]
    dr("reduce", source, "--out", out)
    warning = f"--fail-drop could test nothing: run {record(out)['run']} has no score"
    assert warning in dr(*study, "--fail-drop", 1, "-q").stderr
    assert dr(*study, "--fail-drop", 1, "-q").stderr == ""


def test_more_rows_of_one_class_are_no_drift_though_lda_knows_the_old_rows(out):
    """LDA sets the very rows that it was fitted to apart, and no others."""
    rows, labels = np.random.default_rng(0).normal(size=(500, 600)), np.r_[[0, 1] * 100, [0] * 300]
    rows += 0.15 * labels[:, None]
    for count in (200, 500):
        done = dr_dask.reduce(rows[:count], out, labels=labels[:count], method="lda", dims=1, quiet=True)
    assert not done.record["changes"]["drift"]["drifted"]
