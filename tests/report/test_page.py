"""What the page, the figures and the terminal say, through the real command."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import dr_dask
from dr_dask.stages.inspect import lists
from tests.oracle import blobs, photos
from tests.report.samples import HOSTILE, Page, archive, hostile_folder, noise
from tests.support import record, table

QUICK = ("--methods", "none,pca", "--dims", "2,10", "--folds", "3")
LISTS = ("recall", "confusions", "duplicates", "near_copies", "suspects", "outliers")
POINTER = "--features facebook/dinov2-small"


def test_the_page_leads_with_the_recommendation_and_shows_every_figure(dr, shared, tmp_path):
    printed = dr(
        "run",
        shared / "orl-faces",
        "--out",
        tmp_path,
        *QUICK,
        "--dims",
        "2,60",
        "--size",
        16,
        "--methods",
        "pca",
    ).stdout
    page, run = Page(tmp_path), record(tmp_path)
    headline = re.search(r'class="headline">(.*?)</p>', page.source)[1]
    score = "{:.1f}% (95% interval {:.1f} to {:.1f})".format(
        run["expected_accuracy"], *run["expected_interval"]
    )
    assert run["recommended"]["accuracy"] - 2 < run["expected_accuracy"] <= run["recommended"]["accuracy"]
    assert headline.startswith(f"Use PCA with 60 dimensions: expected accuracy {score}, 4.3× smaller")
    assert headline.endswith("guessing the largest class scores 2.5%.")
    assert headline in " ".join(printed.split())
    assert "Small set" in page.text and POINTER not in page.text + printed

    charts = {"accuracy.svg", "costs.svg", "variance.svg", "classes.svg"}
    saved = {file.name for file in (tmp_path / "figures").iterdir()}
    assert saved == charts | {"components.png", "reconstructions.png"}
    assert all((tmp_path / "figures" / name).read_text() in page.source for name in charts)
    links = [value for name, value in page.attributes if name in ("href", "src", "xlink:href")]
    assert all(link.startswith(("data:", "#")) or (tmp_path / link).is_file() for link in links)


def test_mias_says_first_that_nothing_beats_guessing(dr, shared, tmp_path):
    printed = dr("run", shared / "mias/mias_32x32.npz", "--out", tmp_path, *QUICK).stdout
    for text in (Page(tmp_path).text, " ".join(printed.split())):
        assert "Nothing beats guessing: guessing the largest class scores 64.3%" in text
        assert "Use " not in text


def test_photographs_get_a_pointer_to_pretrained_features(dr, shared, tmp_path):
    printed = dr("run", shared / "photos", "--out", tmp_path, *QUICK, "--size", 16).stdout
    assert POINTER in " ".join(printed.split()) and POINTER in Page(tmp_path).text


def test_thyroid_is_told_by_balanced_accuracy_and_has_no_near_copies(dr, shared, tmp_path):
    printed = dr("run", shared / "thyroid/thyroid.dat", "--out", tmp_path, *QUICK).stdout
    page = Page(tmp_path)
    assert "against 33.3% for guessing" in page.text
    assert "img" not in page.tags and POINTER not in page.text
    assert "Near-copies" not in printed + page.text and not table(tmp_path / "near_copies.csv")


def test_hostile_names_stay_text(dr, tmp_path):
    source, out = hostile_folder(tmp_path / HOSTILE[0]), tmp_path / "out"
    result, page = dr("run", source, "--out", out, *QUICK), Page(out)
    assert "script" not in page.tags
    assert all(value.startswith("data:image/") for name, value in page.attributes if name == "src")
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    assert all(label in page.text for label in HOSTILE[:7])
    assert not {"\x1b", "\x07", "\u202e"} & set(page.source + result.output)

    drawn = set(ElementTree.parse(out / "figures/classes.svg").getroot().itertext())
    assert {"@SUM(A1)", "$\\frac{1}{$", "_under", "\\u202egnp.猫"} <= drawn

    for name in LISTS:
        with open(out / f"{name}.csv", newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        assert len({len(row) for row in rows}) == 1
        assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]
    assert {row["label"] for row in table(out / "recall.csv")} >= {f"'{HOSTILE[2]}", *HOSTILE[:2]}


def test_an_anonymous_page_has_no_picture_and_no_name(dr, tmp_path):
    source, out = hostile_folder(tmp_path / "ward-seven"), tmp_path / "out"
    dr("run", source, "--out", out, *QUICK, "--anonymous")
    page = Page(out)
    assert "img" not in page.tags and not list((out / "figures").glob("*.png"))
    assert not re.search(r"ward-seven|\.png|\.jpg|base64", page.source)
    assert "8 images are identical to another" in page.text and "1 image could not be used" in page.text


def test_a_page_of_dicom_files_is_anonymous_unasked(dr, tmp_path):
    from tests.images.test_dicom import dicom  # which skips this test where the extra is missing

    for number, pixels in enumerate(noise(8)):
        (folder := tmp_path / f"scans/{number % 2}").mkdir(parents=True, exist_ok=True)
        (folder / f"smith-{number}.dcm").write_bytes(dicom(pixels, PatientID=str(number)))
    dr("run", tmp_path / "scans", "--out", tmp_path / "out", *QUICK)
    page = Page(tmp_path / "out")
    assert "img" not in page.tags and "smith" not in page.source and "This page is anonymous" in page.text


def test_lists_say_when_they_cover_a_sample(dr, tmp_path):
    images, out = noise(60), tmp_path / "out"
    images[59] = images[0]
    dr("run", archive(tmp_path / "a.npz", images, np.arange(60) % 2), "--out", out, *QUICK, "--queries", 20)
    for name in ("recall", "confusions", "outliers"):
        assert {row["covers"] for row in table(out / f"{name}.csv")} == {"a sample of 20 of 60 rows"}
    assert [row["covers"] for row in table(out / "duplicates.csv")] == ["all rows"] * 2
    assert "cover only the sample of 20 images" in Page(out).text


@pytest.mark.parametrize(
    "rows, options",
    [
        (np.arange(12.0)[:, None], ["--methods", "pca"]),
        (np.ones((12, 3)), ["--methods", "none,pca", "--no-group-duplicates"]),
        (noise(4), ["--methods", "none"]),
        (noise(12) / 255, ["--methods", "lda,rp", "--dims", "1", "--scaling", "minmax"]),
        (noise(12), ["--methods", "pca", "--dims", "95%", "--normalize"]),
        (noise(12)[:, 0] * 1e200, ["--methods", "none,rp", "--dims", "2"]),
        (noise(12) * 1e-200, ["--methods", "none"]),
        (noise(12) * 1e40, ["--methods", "pca", "--dims", "2"]),
        *((noise(12 * n).reshape(12, 16, 16, n), ["--methods", "pca", "--dims", "2"]) for n in (2, 4)),
        (noise(12 * 7).reshape(12, 16, 16, 7) / 255, ["--methods", "pca", "--dims", "2"]),
    ],
    ids=[
        "one feature",
        "constant",
        "four rows",
        "no pca",
        "normalized",
        "huge",
        "tiny",
        "large",
        "LA",
        "RGBA",
        "bands",
    ],
)
def test_odd_studies_get_a_page(dr, tmp_path, rows, options):
    source = archive(tmp_path / "a.npz", rows, np.arange(len(rows)) % 2)
    dr("run", source, "--out", tmp_path / "out", "--folds", 2, *options)
    page = Page(tmp_path / "out")
    assert page.tags.count("svg") >= 3 and not re.search(r"\b(nan|inf)\b", page.text)


def test_the_page_stays_small_and_long_lists_say_where_they_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "LONGEST", 30)
    images = np.random.default_rng(0).integers(0, 256, (200, 128, 128, 3), np.uint8)
    images[100:140], images[140:] = images[:40], images[40:100] ^ 1
    labels = np.strings.zfill((np.arange(200) // 4).astype(str), 300)
    source = archive(tmp_path / "a.npz", images, labels)
    dr_dask.run(source, out=tmp_path / "out", methods="none", folds=2)
    page = Page(tmp_path / "out")
    pictures = [len(value) for name, value in page.attributes if name == "src"]
    assert len(pictures) > 250 and 450 * max(pictures) + len(page.source) - sum(pictures) < 5_000_000
    for name, entries in (("recall", 50), ("duplicates", 80), ("near_copies", 120)):
        covers = [row["covers"] for row in table(tmp_path / f"out/{name}.csv")]
        assert covers == [f"all rows; the first 30 of {entries} entries"] * 30


@pytest.mark.parametrize(
    ("options", "start", "chart"),
    [
        (
            {"vote": [1, 5], "precision": ["float32", "int8"]},
            r"Use .* in int8.*: expected accuracy",
            "accuracy",
        ),
        (
            {"score": "recall", "target_recall": 50},
            r"Use PCA .* keeps .* bytes a row.*expected accuracy",
            "recall",
        ),
        (
            {"labels": None, "target_recall": 50, "precision": ["int8", "binary"]},
            r"Use .* in int8: it keeps",
            "recall",
        ),
        (
            {"labels": None, "target_recall": 100},
            r"Nothing smaller .* of 100%: at best, PCA with 8",
            "recall",
        ),
        ({"labels": None, "methods": "none"}, r"Nothing smaller .* nothing smaller was tried", "recall"),
        (
            {"test": blobs(300, 20)[0][200:], "test_labels": blobs(300, 20)[1][200:]},
            r"Use .* expected",
            "accuracy",
        ),
        ({"labels": None, "test": blobs(300, 20)[0][200:], "target_recall": 50}, r"Use PCA", "recall"),
    ],
)
def test_every_kind_of_study_is_told_and_drawn(tmp_path, options, start, chart):
    rows, labels = (part[:200] for part in blobs(300, 20))
    usual = {"labels": labels, "methods": "none,pca", "dims": [2, 8], "folds": 2}
    results, page = dr_dask.run(rows, out=tmp_path, **usual | options), Page(tmp_path)
    headline = results.record["headline"]
    assert re.match(start, headline)
    assert headline in page.text and headline in str(results) and headline in results._repr_html_()
    assert (tmp_path / f"figures/{chart}.svg").read_text() in page.source
    links = [value for name, value in page.attributes if name == "href"]
    assert all(link.startswith(("data:", "#")) or (tmp_path / link).is_file() for link in links)

    axes = Figure().add_subplot()
    assert results.plot(ax=axes) is axes
    x, scored = ("bytes", results.fidelity) if chart == "recall" else ("used_dims", results.accuracy)
    drawn = {tuple(point) for line in axes.lines for point in line.get_xydata()}
    assert set(map(tuple, scored[scored.method == "pca"][[x, chart]].to_numpy())) <= drawn


def test_pooled_splits_are_pointed_out(dr, tmp_path):
    photos(tmp_path / "in/train", 12), photos(tmp_path / "in/val", 6, seed=1)
    result = dr("run", tmp_path / "in", "--out", tmp_path / "out", "--methods", "none", "--folds", 2)
    for text in (result.stderr, result.stdout, Page(tmp_path / "out").text):
        assert "give --test-split val" in " ".join(text.split())
    assert (
        "Pooled"
        not in dr(
            "run", tmp_path / "in", "--out", tmp_path / "out", "--methods", "none", "--test-split", "val"
        ).output
    )


def test_classes_of_one_row_are_blamed_and_not_the_pixels(tmp_path):
    labels = np.concatenate([np.arange(30), [30] * 10])
    notes = dr_dask.run(noise(40), labels=labels, out=tmp_path, methods="none", folds=2).record["notes"]
    assert notes[0].startswith("Classes of one row: 30 of the 31") and notes[0].endswith("more than 25.0%.")
    assert POINTER not in "".join(notes)


def test_the_mistakes_that_are_shown_open_come_from_every_class(dr, tmp_path):
    source = archive(tmp_path / "a.npz", noise(120), np.repeat(["ant", "bee", "cow"], 40))
    dr("run", source, "--out", tmp_path / "out", *QUICK)
    shown = Page(tmp_path / "out").source.split('id="predictions"')[1].split("<details>")[0]
    assert set(re.findall(r"<b><bdi>(\w+)", shown)[::2]) == {"ant", "bee", "cow"}


def test_a_test_set_of_dicom_files_makes_the_page_anonymous_too(dr, tmp_path):
    from tests.images.test_dicom import dicom

    for number, pixels in enumerate(noise(8)):
        (folder := tmp_path / "scans" / ("cat", "dog")[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"smith-{number}.dcm").write_bytes(dicom(pixels))
    dr(
        "run",
        photos(tmp_path / "photos", 15),
        "--test",
        tmp_path / "scans",
        "--out",
        tmp_path / "out",
        *QUICK,
    )
    page = Page(tmp_path / "out")
    assert "img" not in page.tags and "smith" not in page.source
