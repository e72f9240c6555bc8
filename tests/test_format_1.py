"""Folders that the released commit writes here, opened and rerun by today's code."""

import io
import os
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest

import dr_dask
from tests import oracle
from tests.support import RELEASE, command, group, record, released, table

pytestmark = pytest.mark.slow

FOLDERS = {  # name: (the command that writes it, new rows)
    "images": (["run", "photos", "--methods", "none,pca,rp,lda", "--dims", "2,5", "--size", 8], "new-photos"),
    "table": (
        ["run", "old.csv", "--methods", "pca,fa-ml", "--dims", "1,2", "--scaling", "minmax"],
        "new.csv",
    ),
    "reduce": (["reduce", "photos", "--method", "rp", "--dims", 6, "--color", "--size", 4], "new-photos"),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Each folder, with the release's own prediction and reduction of new rows beside it."""
    home = tmp_path_factory.mktemp("format-1")
    with tarfile.open(fileobj=io.BytesIO(released("archive", RELEASE, "dr_dask"))) as archive:
        archive.extractall(home / "release", filter="data")
    oracle.photos(home / "photos", 45)
    oracle.photos(home / "new-photos", 9, seed=1)
    features, labels = oracle.blobs(100, 5)
    frame = pd.DataFrame(features).add_prefix("x").assign(label=np.array(list("abcd"))[labels])
    frame[:80].to_csv(home / "old.csv", index=False)
    frame[80:].iloc[:, ::-1].to_csv(home / "new.csv", index=False)
    place = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(home / "release")}}
    for name, (writing, new) in FOLDERS.items():
        for arguments in (
            [*writing, "--out", name],
            ["predict", name, new, "--out", f"{name}-found", "--neighbors", 3],
            ["reduce", new, "--model", name, "--out", f"{name}-reduced"],
        ):
            command(*arguments, "--workers", 1, **place)
        assert "precision" not in record(home / name)["delivered"], "the release did not write this"
    return home


@pytest.fixture(params=FOLDERS)
def name(request, home, monkeypatch):
    monkeypatch.chdir(home)
    return request.param


def test_it_opens_whole(home, name):
    results = dr_dask.open(name)
    assert (results.embedding.compute() == group(home / name, "results")["embedding"][:]).all()
    assert all(
        results.table(file) is not None for file in record(home / name)["files"] if file.endswith(".csv")
    )
    assert name in str(results) and results._repr_html_() and dr_dask.status(name)["state"] == "done"
    assert not list((home / name).glob("*.kept-*"))


def test_it_predicts_the_same_neighbours(dr, home, name, tmp_path):
    new, before = FOLDERS[name][1], group(home / f"{name}-found", "results")
    dr("predict", name, new, "--out", tmp_path / "found", "--neighbors", 3)
    assert table(tmp_path / "found/predictions.csv") == table(home / f"{name}-found/predictions.csv")
    distances, rows = dr_dask.open(name).model.kneighbors(new, 3)
    assert (rows == before["neighbor"][:]).all() and (distances == before["distance"][:]).all()


def test_its_model_keeps_the_vectors(dr, home, name, tmp_path):
    nightly = shutil.copytree(home / f"{name}-reduced", tmp_path / "nightly")
    before = group(nightly, "results")["embedding"][:]
    for model, out in ((name, tmp_path / "anew"), (nightly, nightly)):
        dr("reduce", FOLDERS[name][1], "--model", model, "--out", out)
        after = group(out, "results")["embedding"][:]
        assert after.dtype == before.dtype and (after == before).all()


def test_changes_since_it_are_listed(dr, home, name, tmp_path):
    out, (writing, source, *options) = shutil.copytree(home / name, tmp_path / "out"), FOLDERS[name][0]
    if name == "table":
        lines = (home / source).read_text().splitlines(keepends=True)
        (tmp_path / source).write_text("".join([*lines[:5], *lines[6:], "9,9,9,9,9,a\n"]))
        expected = [("80", "added"), ("5", "removed")]
    else:
        photos = oracle.photos(shutil.copytree(home / source, tmp_path / source), 1, seed=1)
        (photos / "cat/0-0.png").rename(photos / "dog/0-0.png")
        expected = [("cat/1-0.png", "added"), ("dog/0-0.png", "relabelled")]
    dr(writing, tmp_path / source, *options, "--out", out)
    assert [(row["id"], row["change"]) for row in table(out / "changes.csv")] == expected
    changes = record(out)["changes"]
    assert changes["drift"]["tested"] == 1 and changes["delivered"]["before"]["precision"] == "float32"
    assert not list(out.glob("*.kept-*"))


def test_it_can_be_rerun(dr, home, name, tmp_path):
    out, before = shutil.copytree(home / name, tmp_path / "out"), record(home / name)
    same_folds = ["--no-group-duplicates"] if before["command"] == "run" else []
    dr(*FOLDERS[name][0], "--out", out, *same_folds)
    after = record(out)
    for old, new in zip(before.get("accuracy", []), after.get("accuracy", []), strict=True):
        assert old.items() <= new.items()
    assert (group(out, "results")["embedding"][:] == group(home / name, "results")["embedding"][:]).all()
    assert dr_dask.open(out, run=before["run"]).embedding.compute().any()
    assert not list(out.glob("*.kept-*"))
