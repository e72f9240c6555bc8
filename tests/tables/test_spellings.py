"""One class under several spellings, several classes in one cell, and real classes that look like either."""

import numpy as np
import pytest

from dr_dask.errors import InputError
from tests.ingest.making import Stored, named, write_folder
from tests.ingest.making import read as read_images
from tests.tables.samples import labelled, read, refusal, save

IMAGES = [f"{row:02}.png" for row in range(36)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), named(*IMAGES))


def cycled(classes):
    return (list(classes) * len(IMAGES))[: len(IMAGES)]


def label_file(folder, labels, heading="label"):
    return save(folder / "labels.csv", [("file", heading), *zip(IMAGES, labels, strict=True)])


def table(folder, labels, heading="label"):
    values = np.random.default_rng(0).normal(size=(len(labels), 2))
    return save(folder / "table.csv", [("x", "z", heading), *zip(*values.T, labels, strict=True)])


@pytest.mark.parametrize(
    ("usual", "stray"),
    [
        *(("cat", stray) for stray in ("CAT", "cat.", "ｃａｔ", "\x1b[32mcat\x1b[0m", "<b>cat</b>&nbsp;")),
        *(("cat", stray) for stray in ("**cat**", "`cat`", "'cat'", "b'cat'", "[cat](cat.html)", "- cat")),
        *(
            ("cat", stray)
            for stray in ("cat\u200b", "\ufeffcat", "cat?", "cat*", "cat # unsure", "“Cat.”", "['cat']")
        ),
        *(("great dane", stray) for stray in ("great  dane", "great\ndane", "Great_Dane", "great-dane")),
        *(("1", stray) for stray in ("1.0", "01", "+1", "１")),
        ("café", "cafe"),
        ("R&D", "R&amp;D"),
        (">50K", ">50K."),
        ("M", "m"),
    ],
)
def test_a_stray_spelling_stops_the_run_until_it_is_settled(photos, tmp_path, usual, stray):
    clean = cycled([usual, "dog", "fox"])
    typed = [*clean[:9], stray, *clean[10:]]
    labels = label_file(tmp_path, typed)
    with pytest.raises(InputError, match="--similar-labels") as raised:
        read_images(photos, labels=labels)
    assert f"{usual!r} (11 rows), {stray!r} (1 row)" in str(raised.value)
    assert read_images(photos, labels=labels, similar_labels="merge").labels == clean
    assert read_images(photos, labels=labels, similar_labels="keep").labels == typed


@pytest.mark.parametrize(
    "classes",
    [
        "a A b B c C 0",
        r"a A b B c C \gamma \Gamma",
        "C C++ C#",
        "NA EU None -",
        "+ - * . , ( ) ! _ <",
        "1.5 15 1-5 -15 1.50",
        "A+ A- A A* AB+",
        "<=50K >50K 50K",
        "<unk> <pad> unk",
        "e é è か が",
    ],
)
def test_classes_that_plainly_differ_need_no_flag(photos, tmp_path, classes):
    labels = cycled(classes.split())
    assert read_images(photos, labels=label_file(tmp_path, labels)).labels == labels


@pytest.mark.parametrize("word", ["nan", "#N/A", "#REF!", "<NA>", "null", "NA", "None", "-"])
def test_a_word_for_a_missing_label_is_no_class(photos, tmp_path, word):
    clean = cycled(["cat", "dog"])
    labels = label_file(tmp_path, [*clean[:-1], word])
    with pytest.raises(InputError, match="no label, .*1 row"):
        read_images(photos, labels=labels)
    assert read_images(photos, labels=labels, similar_labels="merge", unlabeled="skip").labels == clean[:-1]


def test_predict_does_not_count_another_spelling_as_wrong(dr, tmp_path):
    dr("ingest", table(tmp_path, cycled(["cat", "dog"])), "--out", tmp_path / "model")
    new = table(tmp_path, cycled(["Cat", "dog"]))
    predict = ("predict", tmp_path / "model", new, "--method", "none", "--out", tmp_path / "found")
    assert "'Cat' may be the stored 'cat'" in dr(*predict, status=2).stderr
    assert "18 of 36" in dr(*predict, "--similar-labels", "keep", "--no-group-duplicates").stdout


@pytest.mark.parametrize("kind", ["table", "array", "folders"])
def test_every_kind_of_source_is_checked(dr, tmp_path, kind):
    clean = sorted(cycled(["cat", "dog"]))
    typed = ["Cat", *clean[1:]]
    if kind == "table":
        source = table(tmp_path, typed)
    elif kind == "array":
        np.savez(source := tmp_path / "rows.npz", features=np.eye(36), labels=typed)
    else:
        source = write_folder(
            tmp_path / "set", named(*map("{}/{}/{}".format, ["test", *["train"] * 35], typed, IMAGES))
        )
    ingest = ("ingest", source, "--out", tmp_path / "out")
    assert "'cat' (17 rows), 'Cat' (1 row)" in dr(*ingest, status=2).stderr
    dr(*ingest, "--similar-labels", "merge")
    assert Stored(tmp_path / "out").labels == clean
    dr(*ingest, status=2)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("tags", ["clear primary", "haze primary", "cloudy"]),
        ("labels", ["clear primary", "clear primary water", "cloudy"]),
        ("label", ["clear primary", "clear primary water", "haze water", "cloudy"]),
        ("label", ["clear primary", "partly_cloudy primary", "cloudy"]),
        ("label", ["cat", "dog", "cat|dog"]),
    ],
)
def test_tags_are_no_classes_however_few_their_combinations(tmp_path, heading, cells):
    labels = cycled(cells)
    with pytest.raises(InputError, match="holds several labels"):
        labelled(label_file(tmp_path, labels, heading), IMAGES)
    assert "--similar-labels keep" in refusal(table(tmp_path, labels, heading))
    assert read(table(tmp_path, labels, heading), similar_labels="keep").labels == labels


@pytest.mark.parametrize(
    "classes",
    [
        ["very negative", "negative", "neutral", "positive", "very positive"],
        ["pneumonia", "viral pneumonia", "bacterial pneumonia"],
        ["red car", "blue car", "red van", "blue van"],
    ],
)
def test_classes_may_share_words(tmp_path, classes):
    assert read(table(tmp_path, cycled(classes))).labels == cycled(classes)
