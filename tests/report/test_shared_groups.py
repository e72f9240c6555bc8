"""A group with rows on both sides of a test is a leak."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dr_dask
from dr_dask.planning import costs
from tests.support import record, table

QUICK = "--methods", "none", "--no-audit"
NOT_COMPARED = "Groups were not compared"


def visits(people, each, seed, name="secret{}".format):
    """A person's rows are close together, and carry that person's random label."""
    rng, person = np.random.default_rng(0), np.repeat(people, each)
    centres, labels = rng.normal(size=(100, 6)), rng.permutation(100) % 2
    values = centres[person] + np.random.default_rng(seed).normal(0, 0.01, (len(person), 6))
    frame = pd.DataFrame(values, columns=list("abcdef")).assign(label=labels[person])
    frame.insert(0, "patient_id", list(map(name, person)))
    return frame


@pytest.fixture
def study(dr, tmp_path):
    def run(training, test):
        for name, frame in (("train", training), ("test", test)):
            if frame is not None:
                frame.to_csv(tmp_path / f"{name}.csv", index=False)
        out = tmp_path / "out"
        return dr("run", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--out", out, *QUICK).stdout

    return run


def pairs(out):
    return [(row["id"], row["twin"], row["kind"]) for row in table(out / "leaks.csv")]


@pytest.mark.parametrize("each", [1, 2])
def test_a_table_s_shared_patients_are_left_out_of_the_headline(dr, study, tmp_path, monkeypatch, each):
    monkeypatch.setattr(costs, "PASS_ROWS", 32)
    training, test, out = visits(range(40), 3, 1), visits(range(20, 60), each, 2), tmp_path / "out"
    printed, results = study(training, test), dr_dask.open(out)
    leaks, answers, count = results.table("leaks"), results.predictions, 20 * each
    assert leaks.id.tolist() == answers.id[:count].tolist() and set(leaks.kind) == {"same group"}
    twins = np.arange(20, 40).repeat(each) * 3
    assert leaks.twin.tolist() == dr_dask.open(out).data["id"][:][twins].tolist()
    gaps = test.iloc[:count, 1:7].to_numpy() - training.iloc[twins, 1:7].to_numpy()
    assert leaks.distance.tolist() == pytest.approx(np.linalg.norm(gaps, axis=1), 1e-5)
    without = 100 * (answers.label == answers.predicted)[count:].mean()
    assert results.record["expected_accuracy"] == pytest.approx(without, abs=1e-3)
    assert f"without {count} leaked test rows ({without / 2 + 50:.1f}% with them)" in printed

    shutil.move(out, tmp_path / "moved")
    predicted = dr("predict", tmp_path / "moved", tmp_path / "test.csv", "--out", tmp_path / "new").stdout
    assert f"Accuracy: {without:.2f}% without {count} rows with a copy or a member of" in predicted
    assert table(tmp_path / "new/leaks.csv") == table(tmp_path / "moved/leaks.csv")
    if each > 1:  # Else the column holds the rows' ids.
        files = [file for name in ("moved", "new") for file in (tmp_path / name).rglob("*") if file.is_file()]
        assert not any(b"secret2" in file.read_bytes() for file in files)


def test_renaming_groups_changes_the_leaks_and_fits_nothing_anew(dr, tmp_path):
    out, rows = tmp_path / "out", visits(range(20), 4, 1)
    np.save(tmp_path / "train.npy", rows.iloc[::2, 1:7]), np.save(tmp_path / "test.npy", rows.iloc[1::2, 1:7])
    labels = rows[["patient_id", "label"]].rename(columns={"patient_id": "site"})
    labels[1::2].to_csv(tmp_path / "test.csv", index=False)
    sources = tmp_path / "train.npy", "--labels", tmp_path / "train.csv", "--test", tmp_path / "test.npy"
    options = "--test-labels", tmp_path / "test.csv", "--group-column", "site", "--out", out, *QUICK
    keys = set()
    for prefix, leaks in (("", 40), ("other-", 0), ("", 40)):
        labels[::2].assign(site=prefix + labels.site).to_csv(tmp_path / "train.csv", index=False)
        dr("run", *sources, *options)
        assert len(pairs(out)) == leaks
        keys.add(record(out)["data_key"])
    assert len(keys) == 1
    dr("predict", out, tmp_path / "test.npy", "--labels", tmp_path / "test.csv", "--out", tmp_path / "new")
    assert pairs(tmp_path / "new") == pairs(out)
    dr("predict", out, tmp_path / "test.npy", "--out", tmp_path / "bare")
    assert len(table(tmp_path / "bare/predictions.csv")) == 40
    dr("run", *sources, *options, "--no-group-duplicates")
    assert record(out)["findings"]["leaks"] == 0


def test_another_secret_or_a_lost_column_gives_the_same_leaks(dr, study, tmp_path, monkeypatch):
    out = tmp_path / "out"
    study(visits(range(40), 3, 1), visits(range(20, 60), 2, 2))
    before, key = pairs(out), record(out)["data_key"]
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-user"))
    assert NOT_COMPARED in dr("predict", out, tmp_path / "test.csv", "--out", tmp_path / "new").stderr
    study(None, None)
    assert (pairs(out), record(out)["data_key"]) == (before, key) and len(before) == 40
    for chunk in out.glob("cache/groups/*/values/c/0"):
        chunk.unlink()
    study(None, visits(range(20, 61), 2, 2))
    assert pairs(out) == before


@pytest.mark.parametrize(
    ("training", "test", "leaks"),
    [
        (range(40), range(10), None),
        (range(1, 41), range(1, 11), None),
        (range(40), range(30, 50), 20),
        (range(40), [0, 1, 5], 6),
        (range(40), range(40), 80),
    ],
)
def test_numbers_are_names_unless_each_source_counts_its_own(study, tmp_path, training, test, leaks):
    printed = study(visits(training, 3, 1, str), visits(test, 2, 2, str))
    assert (NOT_COMPARED in printed) == (leaks is None) and len(pairs(tmp_path / "out")) == (leaks or 0)


@pytest.mark.parametrize("in_label_file", [False, True])
@pytest.mark.parametrize(("trained", "tested"), [(1, 2), (2, 1), (1, 1)])
def test_a_patient_with_one_row_on_a_side_is_still_shared(tmp_path, in_label_file, trained, tested):
    given = {}
    for side, rows in (("", visits(range(40), trained, 1)), ("test", visits(range(30, 50), tested, 2))):
        rows.to_csv(file := tmp_path / f"{side}rows.csv", index=False)
        given[side or "source"] = rows.iloc[:, 1:7].to_numpy() if in_label_file else file
        if in_label_file:
            rows.insert(0, "id", range(len(rows)))
            rows[["id", "patient_id", "label"]].to_csv(file, index=False)
            given["test_labels" if side else "labels"] = file
    dr_dask.run(given.pop("source"), **given, out=tmp_path / "out", methods="none", audit=False)
    assert [kind for _, _, kind in pairs(tmp_path / "out")] == ["same group"] * 10 * tested


def test_a_gap_is_no_patient_and_a_decimal_point_makes_no_other(study, tmp_path):
    training, test = visits(range(40), 3, 1, str), visits(range(30, 50), 2, 2, "{}.0".format)
    training.loc[:2, "patient_id"] = test.loc[38:, "patient_id"] = "NA"
    study(training, test)
    assert [id for id, _, _ in pairs(tmp_path / "out")] == list(map(str, range(1, 21)))


@pytest.mark.parametrize(("column", "step"), [("row", 2), ("record_no", 2), ("sample", 1), ("subject", 1)])
def test_the_row_numbers_of_two_long_tables_are_no_shared_groups(study, tmp_path, column, step):
    rng, names = np.random.default_rng(0), [f"gene{number}" for number in range(2000)]
    sides = [pd.DataFrame(rng.integers(0, 99, (400, 2000)), columns=names) for _ in range(2)]
    for rows in sides:
        rows.insert(0, column, step * np.arange(400))
        rows["label"] = rng.permutation(400) % 2
    assert (NOT_COMPARED in study(*sides)) == (step == 1) and pairs(tmp_path / "out") == []


def test_a_test_set_without_groups_is_said_to_be_unchecked(study):
    test = visits(range(20), 2, 2).drop(columns="patient_id")
    assert "the test rows have no named groups" in study(visits(range(40), 3, 1), test)


def test_groups_that_follow_from_row_numbers_are_not_matched(dr, study, tmp_path):
    study(visits(range(40), 3, 1), visits(range(50, 90), 3, 2))
    training, test = (tmp_path / "out" / record(tmp_path / "out")[name] for name in ("data", "test"))
    dr("run", training, "--test", test, "--out", tmp_path / "stored", *QUICK)
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    options = {"labels": labels, "test_labels": labels, "group_pattern": r"(\d)$", "audit": False}
    dr_dask.run(rng.random((60, 3)), test=rng.random((60, 3)), out=tmp_path / "a", methods="none", **options)
    assert pairs(tmp_path / "stored") == pairs(tmp_path / "a") == []


def test_splits_of_one_source_share_groups_also_as_a_data_group(dr, tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "PASS_ROWS", 32)
    parts = visits(range(40), 3, 1).assign(split="train"), visits(range(20, 60), 2, 2).assign(split="val")
    pd.concat(parts).to_csv(tmp_path / "all.csv", index=False)
    out, again = tmp_path / "out", tmp_path / "again"
    dr("run", tmp_path / "all.csv", "--test-split", "val", "--out", out, *QUICK)
    ids = dr_dask.open(out).data["id"][:]
    assert [twin for _, twin, _ in pairs(out)] == ids[np.arange(20, 40).repeat(2) * 3].tolist()
    dr("run", out / record(out)["collection"], "--test-split", "val", "--out", again, *QUICK)
    assert pairs(again) == pairs(out)


@pytest.mark.parametrize("kind", ["png", "dcm"])
def test_images_share_groups_by_pattern_and_by_patient(dr, tmp_path, client, kind):
    rng, out = np.random.default_rng(0), tmp_path / "out"
    for side, people in (("train", range(8)), ("test", range(6, 10))):
        for person, number in ((person, number) for person in people for number in range(2)):
            file = tmp_path / side / "ab"[person % 2] / f"p{person}_{number}.{kind}"
            file.parent.mkdir(parents=True, exist_ok=True)
            pixels = rng.integers(0, 256, (32, 32), np.uint8)
            if kind == "png":
                Image.fromarray(pixels).save(file)
                continue
            pydicom = pytest.importorskip("pydicom")
            scan = pydicom.Dataset()
            scan.SOPClassUID, scan.PatientID = pydicom.uid.CTImageStorage, f"secret{person}"
            scan.set_pixel_data(pixels, "MONOCHROME2", 8)
            scan.save_as(file, enforce_file_format=True)
    shutil.copy(tmp_path / f"train/a/p6_1.{kind}", tmp_path / f"test/a/p6_1.{kind}")
    pattern = ("--group-pattern", r"(p\d+)_") if kind == "png" else ()
    expected = [
        (f"a/p6_0.{kind}", f"a/p6_0.{kind}", "same group"),
        (f"a/p6_1.{kind}", f"a/p6_1.{kind}", "identical"),
        *((f"b/p7_{number}.{kind}", f"b/p7_0.{kind}", "same group") for number in range(2)),
    ]
    for _ in range(2):
        dr("run", tmp_path / "train", "--test", tmp_path / "test", "--out", out, *QUICK[:2], *pattern)
        assert pairs(out) == expected
    assert record(out)["counts"]["decoded"] == 0
    dr("predict", out, tmp_path / "test", "--out", tmp_path / "new")
    assert pairs(tmp_path / "new") == expected


def test_scans_that_are_all_called_anonymous_are_grouped_by_study(dr, tmp_path):
    pydicom, rng = pytest.importorskip("pydicom"), np.random.default_rng(0)
    for side, studies in (("train", range(8)), ("test", range(7, 11))):
        for number in studies:
            file, scan = tmp_path / side / "ab"[number % 2] / f"{number}.dcm", pydicom.Dataset()
            file.parent.mkdir(parents=True, exist_ok=True)
            scan.PatientID, scan.PatientName = "ANONYMOUS", "Anonymized^Patient"
            scan.SOPClassUID, scan.StudyInstanceUID = pydicom.uid.CTImageStorage, f"1.2.{number}"
            scan.set_pixel_data(rng.integers(0, 256, (32, 32), np.uint8), "MONOCHROME2", 8)
            scan.save_as(file, enforce_file_format=True)
    dr("run", tmp_path / "train", "--test", tmp_path / "test", "--out", tmp_path / "out", *QUICK)
    assert pairs(tmp_path / "out") == [("b/7.dcm", "b/7.dcm", "same group")]


def test_a_model_keeps_its_groups_while_newer_rows_await_a_run(dr, study, tmp_path):
    out = tmp_path / "out"
    study(visits(range(40), 3, 1), visits(range(20, 60), 2, 2))
    visits(range(50), 3, 1).to_csv(tmp_path / "train.csv", index=False)
    dr("ingest", tmp_path / "train.csv", "--out", out)
    dr("predict", out, tmp_path / "test.csv", "--out", tmp_path / "new")
    assert pairs(tmp_path / "new") == pairs(out) and len(pairs(out)) == 40
