"""Label files in every form that people keep them."""

import unicodedata

import pandas as pd
import pytest

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.labels.files import read_labels
from dr_dask.sources.labels.path_lists import is_path_list
from dr_dask.store.location import Location
from tests.tables.samples import LABELS, as_text, save

PAIRS = [(f"my img {row}.png", label) for row, label in enumerate(LABELS)]
HEADER = ("file", "label")
GRIDS = {
    "header": [HEADER, *PAIRS],
    "no header": PAIRS,
    "other headings": [("Scan", "Diagnosis"), *PAIRS],
    "title": [["Labels, spring 2024"], [], (" FILE ", " Label "), *PAIRS],
    "reversed": [pair[::-1] for pair in [HEADER, *PAIRS]],
    "reversed without a header": [pair[::-1] for pair in PAIRS],
    "more columns": [("", *HEADER, "remarks"), *((i, *pair, "seen") for i, pair in enumerate(PAIRS))],
    "blank rows": [HEADER, *PAIRS[:3], [], *PAIRS[3:], ["", ""]],
    "mac accents": [HEADER, (PAIRS[0][0], unicodedata.normalize("NFD", "café")), *PAIRS[1:]],
}
TEXTS = {
    "from excel": "\ufeff" + as_text([HEADER, *PAIRS], delimiter=";", lineterminator="\r\n"),
    "tabs": as_text(PAIRS, delimiter="\t"),
    "a count, then names and classes": "24\n" + "".join(f'{name} "{label}"\n' for name, label in PAIRS),
}


def records(path, **options):
    return list(read_labels(Location.of(path), Job(**options)))


def pairs(path, **options):
    return [(record.id, record.label) for record in records(path, **options)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("form", GRIDS)
def test_a_grid(tmp_path, form, suffix):
    assert pairs(save(tmp_path / f"labels.{suffix}", GRIDS[form])) == PAIRS


@pytest.mark.parametrize("form", TEXTS)
def test_a_list(tmp_path, form):
    assert pairs(save(tmp_path / "labels.txt", TEXTS[form])) == PAIRS


def test_labels_of_several_words_run_to_the_end_of_the_line(tmp_path):
    expected = [(f"{row}.jpg", ["great dane", "pug", "great pyrenees"][row % 3]) for row in range(9)]
    assert pairs(save(tmp_path / "labels.txt", "\n".join(map(" ".join, expected)))) == expected


def test_a_label_of_several_words_may_hold_a_number(tmp_path):
    expected = [(f"{row}.jpg", ["Boeing 707", "A300", "Boeing 717"][row % 3]) for row in range(9)]
    assert pairs(save(tmp_path / "labels.txt", "\n".join(map(" ".join, expected)))) == expected


def test_parquet(tmp_path):
    pd.DataFrame(PAIRS, columns=HEADER).to_parquet(tmp_path / "labels.parquet")
    assert pairs(tmp_path / "labels.parquet") == PAIRS


@pytest.mark.parametrize("labels", [["3", "1", "2", "1"], ["golden retriever", "cat"] * 4, ["a", "b", "a"]])
@pytest.mark.parametrize("header", ["", "label\n"])
def test_a_bare_list_has_no_ids(tmp_path, labels, header):
    path = save(tmp_path / "labels.txt", header + "\n".join(labels))
    assert pairs(path) == [(None, label) for label in labels]


def test_columns_that_options_name(tmp_path):
    rows = [("Key", "Finding", "Person", "Age"), *((f"k{i}", i % 2, f"p{i // 2}", 30 + i) for i in range(20))]
    path = save(tmp_path / "labels.csv", rows)
    with pytest.raises(InputError, match="--label-column:\n  'Finding': '0', '1'"):
        records(path)
    assert records(path, id_column=1, label_column="finding", group_column="person")[3][:3] == (
        "k3",
        "1",
        "p1",
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("file,label\n", "no row of data"),
        ("file,label\na.png,x\n,y\nc.png,x\n", "row 3 has no id"),
        ("file,label\na.png,x\nb.png,tea,green\nc.png,x\n", "row 3 has 3 values"),
        (
            "id,cat,dog,eel\n" + "".join(f"i{n},{n % 2}.0,{1 - n % 2}.0,{n // 9}.0\n" for n in range(10)),
            "not clear which column",
        ),
    ],
)
def test_a_broken_file_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        records(save(tmp_path / "labels.csv", text))


def test_json_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="Save the labels as CSV"):
        records(save(tmp_path / "labels.json", '{"a.png": "cat", "b.png": "dog"}'))


def test_a_list_of_images_is_told_from_a_table_of_their_features(tmp_path):
    features = [("file", "x", "y", "label"), *((name, 0.5, 1.5, label) for name, label in PAIRS)]
    assert is_path_list(Location.of(save(tmp_path / "list.csv", [HEADER, *PAIRS])), Job())
    assert not is_path_list(Location.of(save(tmp_path / "table.csv", features)), Job())


def test_mias(shared):
    path = shared / "mias" / "Info.txt"
    with pytest.raises(InputError, match="--label-column:\n.*\n  3: 'CIRC'"):
        records(path)
    lines = [line.split() for line in path.read_text().splitlines()]
    assert pairs(path, label_column=3) == [(cells[0], cells[2]) for cells in lines]


def test_outex(shared):
    path = shared / "outex-sample" / "000" / "train.txt"
    assert pairs(path) == [tuple(line.split()) for line in path.read_text().splitlines()[1:]]
