"""What the page, the figures and the terminal say, through the real command."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.report import made_up_study
from dr_dask.cluster import Pool
from dr_dask.options.job import Job
from dr_dask.report.page import write_report
from dr_dask.stages.context import Context
from dr_dask.stages.inspect import inspect, lists
from dr_dask.store.location import Location
from tests.report.samples import HOSTILE, Page, archive, hostile_folder, noise
from tests.support import table

QUICK = ("--methods", "none,pca", "--dims", "2,10", "--folds", "3")
LISTS = ("recall", "confusions", "duplicates", "near_copies", "suspects", "outliers")
POINTER = "--features facebook/dinov2-small"


def test_the_page_leads_with_the_recommendation_and_shows_every_figure(dr, shared, tmp_path):
    printed = dr(
        "run", shared / "orl-faces", "--out", tmp_path, *QUICK, "--dims", "2,40", "--size", 16
    ).stdout
    page, scores = Page(tmp_path), {row["dims"]: row for row in table(tmp_path / "accuracy.csv")}
    headline = re.search(r'class="headline">(.*?)</p>', page.source)[1]
    accuracy, low, high = (float(scores["40"][name]) for name in ("accuracy", "ci_low", "ci_high"))
    score = f"{accuracy:.1f}% (95% interval {low:.1f} to {high:.1f})"
    assert headline.startswith(f"Use PCA with 40 dimensions: accuracy {score}, 6.4× smaller")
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
    assert all(value.startswith("data:image/png") for name, value in page.attributes if name == "src")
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
    for name in ("recall", "confusions", "suspects", "outliers"):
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
    ],
    ids=["one feature", "constant", "four rows", "no pca", "normalized"],
)
def test_odd_studies_get_a_page(dr, tmp_path, rows, options):
    source = archive(tmp_path / "a.npz", rows, np.arange(len(rows)) % 2)
    dr("run", source, "--out", tmp_path / "out", "--folds", 2, *options)
    page = Page(tmp_path / "out")
    assert page.tags.count("svg") >= 3 and not re.search(r"\b(nan|inf)\b", page.text)


@pytest.mark.parametrize("rows, classes, shape", [(60_000, 20_000, (4, 4, 1)), (200, 50, (96, 96, 3))])
def test_the_page_stays_small_and_long_lists_say_where_they_stop(
    client, tmp_path, monkeypatch, rows, classes, shape
):
    monkeypatch.setattr(lists, "LONGEST", 30)
    study = made_up_study(Location.of(tmp_path), rows, classes, shape, name_length=300)
    with Pool(Job(cluster=client.scheduler.address)) as pool:
        write_report(study, inspect(Context(study.job, Location.of(tmp_path), pool), study), anonymous=False)
    assert (tmp_path / "run/report.html").stat().st_size < 5_000_000
    covers = [row["covers"] for row in table(tmp_path / "run/recall.csv")]
    assert covers == [f"all rows; the first 30 of {classes} entries"] * 30
