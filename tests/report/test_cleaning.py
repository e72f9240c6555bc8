"""clean.csv as a source, and the pictures that a person judges by."""

import base64
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.oracle import blobs, photos
from tests.report.samples import Page, hostile_folder, noise
from tests.support import group, record, table

QUICK = ("--methods", "none", "--folds", "2")


def source_with_repeats(folder, kind):
    """Thirty rows, and two more that repeat the first."""
    rows, labels = (part[[*range(30), 0, 0]] for part in blobs(30, 5, classes=2))
    if kind == "table":
        pd.DataFrame(rows, columns=list("abcde")).assign(label=labels).to_csv(folder / "a.csv", index=False)
        return folder / "a.csv"
    if kind == "array":
        np.savez(folder / "a.npz", images=noise(30)[[*range(30), 0, 0]], labels=labels)
        return folder / "a.npz"
    photos(folder / "in", 30)
    for name in ("x", "y"):
        shutil.copy(folder / "in/cat/0-0.png", folder / f"in/cat/{name}.png")
    return folder / "in" if kind == "folder" else shutil.make_archive(folder / "a", kind, folder / "in")


def stored_rows(out):
    data = group(out, "data")
    return {id: row.tolist() for id, row in zip(data["id"][:], data["features"][:], strict=True)}


@pytest.mark.parametrize("kind", ["folder", "gztar", "array", "table"])
def test_clean_csv_runs_as_a_source_without_the_original(dr, tmp_path, kind):
    (tmp_path / "source").mkdir()
    source, out, again = source_with_repeats(tmp_path / "source", kind), tmp_path / "out", tmp_path / "again"
    dr("run", source, "--out", out, *QUICK)
    lines = table(out / "clean.csv")
    assert list(lines[0]) == ["id", "label", "keep", "reason"] and len(lines) == 32
    assert [line["reason"] for line in lines if line["keep"] == "false"] == ["duplicate"] * 2
    shutil.rmtree(tmp_path / "source")
    dr("run", out / "clean.csv", "--out", again, *QUICK)
    before, kept = stored_rows(out), [line["id"] for line in lines if line["keep"] == "true"]
    assert stored_rows(again) == {id: before[id] for id in kept}
    assert record(again)["counts"]["decoded"] == 0 and record(again)["findings"]["duplicates"] == 0


def test_an_edited_list_gives_its_own_rows_and_labels(dr, tmp_path):
    source, out = source_with_repeats(tmp_path, "zip"), tmp_path / "out"
    dr("run", source, "--out", out, *QUICK)
    frame = pd.read_csv(out / "clean.csv")
    frame.loc[1, "keep"], frame.loc[2, "label"] = False, "dog"
    frame = frame.drop(3)[::-1]
    frame.to_csv(tmp_path / "edited.csv", index=False, sep=";", encoding="utf-8-sig")
    assert (
        "Put it" in dr("run", tmp_path / "edited.csv", "--out", tmp_path / "other", *QUICK, status=2).stderr
    )
    shutil.copy(tmp_path / "edited.csv", out)
    for to, size in ((tmp_path / "larger", 40), (out, 32)):
        dr("run", out / "edited.csv", "--out", to, *QUICK, "--size", size)
        scored = {row["id"]: row["label"] for row in table(to / "predictions.csv")}
        assert scored == dict(frame[frame.keep][["id", "label"]].values)
        assert record(to)["counts"]["features"] == size**2
    pd.read_csv(out / "clean.csv")[2:].to_csv(out / "clean.csv", index=False)
    dr("run", out / "clean.csv", "--out", out, *QUICK)
    assert len(table(out / "predictions.csv")) == frame.keep.sum() - 2
    frame.assign(keep="maybe").to_csv(out / "bad.csv", index=False)
    assert "Write true or false" in dr("run", out / "bad.csv", "--out", out, *QUICK, status=2).stderr


def test_a_list_runs_again_in_its_own_folder_with_hostile_names(dr, tmp_path):
    source, out = hostile_folder(tmp_path / "in"), tmp_path / "out"
    dr("run", source, "--out", out, *QUICK)
    before = table(out / "predictions.csv")
    for _ in range(2):
        dr("run", out / "clean.csv", "--out", out, *QUICK)
        assert table(out / "predictions.csv") == before


@pytest.mark.parametrize("kind", ["folder", "zip", "list"])
def test_the_gallery_shows_the_source_in_colour(dr, tmp_path, kind):
    source, out = tmp_path / "in", tmp_path / "out"
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (40, 3, 4, 3), np.uint8)):
        (source / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((320, 240)).save(source / f"{number % 2}/{number}.jpg")
    dr(
        "run",
        shutil.make_archive(tmp_path / "a", "zip", source) if kind != "folder" else source,
        "--out",
        out,
        *QUICK,
    )
    if kind == "list":
        dr("run", out / "clean.csv", "--out", out := tmp_path / "again", *QUICK)
    sources = [value.partition(",")[2] for name, value in Page(out).attributes if name == "src"]
    shown = [Image.open(io.BytesIO(base64.b64decode(one))) for one in sources]
    assert len(shown) >= 30 and {(image.size, image.mode) for image in shown} == {((128, 96), "RGB")}
