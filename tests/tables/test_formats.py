"""A table gives the same rows in every format, and however people save it."""

import bz2
import gzip
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io.arff import loadarff

from dr_dask.options.job import Job
from dr_dask.sources.tables import describe_table, is_table, read_table
from dr_dask.sources.tables.numbers import NumberReader
from dr_dask.store.location import Location
from tests.tables.samples import HEADER, IDS, LABELS, ROWS, VALUES, as_text, assert_clean, read, refusal, save

CLEAN = as_text([HEADER, *ROWS])
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def numbers_as(write):
    return [HEADER, *([row[0], *map(write, row[1:-1]), row[-1]] for row in ROWS)]


def european(number, thousands=""):
    return f"{number:_}".replace(".", ",").replace("_", thousands)


GRIDS = {
    "clean": [HEADER, *ROWS],
    "title": [["Measurements, spring 2024"], [], HEADER, *ROWS],
    "export details": [["Exported", "2024-03-01"], ["Rows", 24], [], HEADER, *ROWS],
    "comments": [["# Source: the lab"], HEADER, *ROWS],
    "group names": [["Details", "Values", "", "", "", ""], HEADER, *ROWS],
    "blank rows": [HEADER, *ROWS[:5], [], ["  "], *ROWS[5:], [""] * 6, []],
    "headings": [[f" {name.upper()} " for name in HEADER], *ROWS],
    "spaces in cells": [HEADER, *([f" {cell} " for cell in row] for row in ROWS)],
    "empty columns": [["", *row, ""] for row in [HEADER, *ROWS]],
    "no header": ROWS,
    "mac accents": [HEADER, [*ROWS[0][:-1], unicodedata.normalize("NFD", "café")], *ROWS[1:]],
    "exponents": numbers_as(lambda number: f"{number:.6E}"),
    "typographic minus": numbers_as(lambda number: str(number).replace("-", "−")),
    "thousands commas": numbers_as(lambda number: f"{number:,}"),
    "decimal commas": numbers_as(european),
}
TEXTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": as_text([HEADER, *ROWS], delimiter="\t"),
    "bars": as_text([HEADER, *ROWS], delimiter="|"),
    "spaces": as_text([HEADER, *ROWS], delimiter=" "),
    "all quoted": as_text([HEADER, *ROWS], quoting=1),
    "sep line": "sep=;\n" + as_text([HEADER, *ROWS], delimiter=";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "semicolons": as_text(numbers_as(european), delimiter=";"),
    "thousands points": as_text(numbers_as(lambda number: european(number, ".")), delimiter=";"),
    "thousands spaces": as_text(numbers_as(lambda number: european(number, "\u00a0")), delimiter=";"),
    "everything": "\ufeffResults;;;;;\r\n;;;;;\r\n"
    + as_text(numbers_as(european), delimiter=";", lineterminator="\r\n"),
    "R's row names": CLEAN.removeprefix("sample,"),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("form", GRIDS)
def test_a_grid_as_people_type_it(tmp_path, form, suffix):
    assert_clean(read(save(tmp_path / f"table.{suffix}", GRIDS[form])))


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_programs_save_it(tmp_path, form):
    assert_clean(read(save(tmp_path / "table.CSV", TEXTS[form])))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_compressed(tmp_path, kind, suffix, module):
    plain, packed = tmp_path / f"table.{kind}", tmp_path / f"table.{kind}.{suffix}"
    FRAME.to_parquet(plain) if kind == "parquet" else save(plain, [HEADER, *ROWS])
    packed.write_bytes(module.compress(plain.read_bytes()))
    assert_clean(read(packed))
    packed.write_bytes(packed.read_bytes()[:-40])
    assert "damaged or cut short" in refusal(packed)


def test_a_zip_of_one_table_is_a_table_and_a_zip_of_images_is_not(tmp_path):
    for name, members in {"one.zip": ["data/table.csv"], "images.zip": ["labels.csv", "a.png"]}.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in members:
                archive.writestr(member, CLEAN)
    assert is_table(Location.of(tmp_path / "one.zip"))
    assert not is_table(Location.of(tmp_path / "images.zip"))
    assert_clean(read(tmp_path / "one.zip"))


def test_a_workbook_with_a_sheet_for_each_split(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "table.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Train", index=False)
        FRAME[5:12].to_excel(book, sheet_name="Test", index=False)
    assert "'Train', 'Test'. Name it with --sheet" in refusal(path)
    assert "--sheet" in refusal(path, sheet="val")
    assert_clean(read(path, sheet="train"))
    assert read(path, sheet="Test").ids == list(FRAME["sample"][5:12])


def test_the_data_is_found_behind_a_sheet_of_notes(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"Notes": ["Collected in May"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(read(tmp_path / "table.xlsx"))


@pytest.mark.parametrize(
    "headings", [range(12), range(400, 640, 20), np.geomspace(4000, 400, 12).round(1)], ids=str
)
def test_a_header_of_numbers_is_no_sample(tmp_path, headings):
    values = np.random.default_rng(1).normal(size=(24, 12)).round(2)
    rows = [[*row, label] for row, label in zip(values, LABELS, strict=True)]
    found = read(save(tmp_path / "spectra.csv", [[*headings, "species"], *rows]))
    np.testing.assert_array_equal(found.features, values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"a,b,class\n", "no row of data"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.replace("s3,", "s3\0,").encode(), "line 5 holds a NUL"),
        (CLEAN.replace("s3,", "s3,1,").encode(), "row 5 has 7 values where the table has 6"),
        (CLEAN[:-12].encode(), "row 25 has"),
        (CLEAN.replace("s20,", '"s20,').encode(), "row 22 opens a quotation mark"),
        (CLEAN.replace("class\n", "class\n,cm,cm,g,,\n").encode(), "row 2, column 'length' holds 'cm'"),
        ((CLEAN + "Total,1,2,3,4,\n").encode(), "row 26, 'Total', sums up"),
        ((CLEAN + "all,1,2,3,4,Average\n").encode(), "row 26, 'Average', sums up"),
        (b'a,b,class\n"1,234",7,x\n5,3,y\n8,9,x\n', "'1,234', which may have a decimal mark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_or_ambiguous_file_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "table.csv").write_bytes(content)
    message = refusal(tmp_path / "table.csv")
    assert cause in message
    assert "table.csv" in message


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_text_under_another_name_is_refused(tmp_path, name):
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    assert "cannot read this" in refusal(tmp_path / name)


def test_average_is_a_class_where_other_rows_have_it(tmp_path):
    rows = [[*row[:-1], ["good", "average"][i % 2]] for i, row in enumerate(ROWS)]
    assert read(save(tmp_path / "table.csv", [HEADER, *rows])).labels[-1] == "average"


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_every_float_comes_back_to_the_last_bit(numbers, mark):
    cells = [repr(number).replace(".", mark) for number in numbers]
    assert NumberReader(separator=";").read(cells).tolist() == numbers


def test_arff_with_quotes_nominal_attributes_and_sparse_rows(tmp_path):
    text = """% a comment
        @RELATION 'a test'
        @attribute 'body mass' NUMERIC
        @attribute colour {red, 'sky, blue', green}
        @attribute class {01, 'b c'}
        @data
        1.5, 'sky, blue', 01 % a remark
        {0 -2, 2 'b c'}
        {1 green}
    """
    found = read(save(tmp_path / "table.arff", text))
    assert found.names == ["body mass", "colour=red", "colour=sky, blue", "colour=green"]
    assert found.features.tolist() == [[1.5, 0, 1, 0], [-2, 1, 0, 0], [0, 0, 0, 1]]
    assert found.labels == ["01", "b c", "01"]
    undeclared = save(tmp_path / "table.arff", text + "3, pink, 01\n")
    assert "row 10, column 'colour' holds 'pink'" in refusal(undeclared)


def test_keel_declares_its_label_and_its_inputs(tmp_path):
    declared = "@relation r\n@attribute y {a,b}\n@attribute u real [0,9]\n@attribute v real [0,9]\n"
    found = read(save(tmp_path / "t.dat", declared + "@inputs v\n@outputs y\n@data\na, 1, 7\nb, 2, 3\n"))
    assert (found.features.tolist(), found.labels) == ([[7], [3]], ["a", "b"])


def test_parquet_with_an_index_categories_and_truth_values(tmp_path):
    frame = FRAME.set_index("sample")
    frame.insert(0, "site", pd.Categorical(["north", "south"] * 12))
    frame.insert(1, "ill", VALUES[:, 0] > 5)
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=7)
    found = read(tmp_path / "table.parquet")
    np.testing.assert_array_equal(found.features[:, :2], pd.get_dummies(frame["site"]))
    np.testing.assert_array_equal(found.features[:, 2:], frame.iloc[:, 1:-1].astype(float))
    assert (found.ids, found.labels) == (IDS, LABELS)


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for part in range(13):
        FRAME[2 * part : 2 * part + 2].to_parquet(tmp_path / f"part.{part}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert is_table(Location.of(tmp_path))
    assert_clean(read(tmp_path))
    FRAME[HEADER[::-1]].to_parquet(tmp_path / "other.parquet")
    assert "different columns" in refusal(tmp_path)
    (tmp_path / "photo.png").touch()
    assert not is_table(Location.of(tmp_path))


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 4)], ids=str
)
def test_a_list_column_of_embeddings(tmp_path, kind):
    table = pa.table({"label": LABELS, "path": IDS, "embedding": pa.array(VALUES.tolist(), kind)})
    pq.write_table(table, tmp_path / "table.parquet", row_group_size=5)
    assert_clean(read(tmp_path / "table.parquet"))


@pytest.mark.parametrize(
    ("cell", "cause"), [([1.0], "row 4 has 1 numbers in 'vector'"), (None, "row 4, column 'vector' has no")]
)
def test_an_embedding_of_another_length(tmp_path, cell, cause):
    vectors = [*VALUES[:3].tolist(), cell, *VALUES[4:].tolist()]
    pq.write_table(pa.table({"vector": vectors, "label": LABELS}), tmp_path / "table.parquet")
    assert cause in refusal(tmp_path / "table.parquet")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_tall_table_comes_in_batches(tmp_path, suffix):
    values = np.random.default_rng(2).integers(0, 99, (150_000, 10)).astype(float)
    values[-1, 3] = np.nan
    frame = pd.DataFrame(values).add_prefix("x").astype("Int64").assign(label=np.arange(len(values)) % 3)
    getattr(frame, f"to_{suffix}")(tmp_path / f"tall.{suffix}", index=False)
    location, job = Location.of(tmp_path / f"tall.{suffix}"), Job(missing="drop")
    layout = describe_table(location, job, True)
    assert layout.estimated_rows == pytest.approx(len(values), rel=0.1)
    parts = list(read_table(location, layout, job))
    assert max(len(part.ids) for part in parts) <= len(values) / 4
    np.testing.assert_array_equal(np.vstack([part.features for part in parts]), values[:-1])
    assert [id for part in parts for id, _ in part.dropped] == ["150000"]


@pytest.mark.parametrize("name", ["iris", "ionosphere"])
def test_public_arff_equals_scipys_reading(shared, name):
    path = shared / "arff" / f"{name}.arff"
    found, expected = read(path), pd.DataFrame(loadarff(path)[0])
    np.testing.assert_array_equal(found.features, expected.iloc[:, :-1])
    assert found.labels == [label.decode() for label in expected.iloc[:, -1]]


def test_public_sparse_arff_equals_the_dense(shared):
    dense, sparse = read(shared / "arff" / "glass.arff"), read(shared / "arff" / "glass.sparse.arff")
    assert dense.features.shape == (214, 9)
    assert (dense.features.tolist(), dense.labels) == (sparse.features.tolist(), sparse.labels)


@pytest.mark.parametrize(
    ("name", "options", "shape", "classes"),
    [
        ("arff/weather.numeric.arff", {}, (14, 7), 2),
        ("arff/labor.arff", {"missing": "mean"}, (57, 29), 2),
        ("keel/cleveland.dat", {"missing": "drop"}, (297, 13), 5),
        ("keel/iris.dat", {}, (150, 4), 3),
        ("keel/weather.dat", {}, (14, 10), 2),
        ("thyroid/thyroid.dat", {}, (7200, 21), 3),
    ],
)
def test_public_declared_tables(shared, name, options, shape, classes):
    found = read(shared / name, **options)
    assert (found.features.shape, len(set(found.labels))) == (shape, classes)


@pytest.mark.parametrize(
    ("found", "tidy", "label"),
    [
        ("colon/colonTumor.data", "colon/colon.csv", 2001),
        ("oesophageal/tuynsc.txt", "oesophageal/tuyns.csv", 1),
    ],
)
def test_public_tables_without_a_header_equal_pandas_reading_of_the_tidy_ones(shared, found, tidy, label):
    frame = pd.read_csv(shared / tidy)
    for name in (found, tidy):
        features = read(shared / name, label_column=label).features
        np.testing.assert_array_equal(features, frame.drop(columns=frame.columns[label - 1]))


def test_leukemia_with_genes_as_rows(shared):
    path = shared / "leukemia" / "data_set_ALL_AML_train.csv"
    options = {"transpose": True, "labels": shared / "leukemia" / "actual.csv"}
    assert "'call'. Leave them out with --ignore-columns" in refusal(path, **options)
    found, frame = read(path, ignore_columns="call", **options), pd.read_csv(path)
    assert found.names == list(frame["Gene Accession Number"])
    np.testing.assert_array_equal(found.features, frame[found.ids].T)
    assert sorted(map(int, found.ids)) == list(range(1, 39))


@pytest.fixture(scope="module")
def many_rows():
    values = np.random.default_rng(3).normal(size=(2400, 250)).round(6)
    return values, [
        f"r{row},{','.join(map(repr, cells))},0{row % 3}" for row, cells in enumerate(values.tolist())
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda line: line,
        lambda line: f"\n{',' * 251}\n{line}",
        lambda line: line.replace("-", "−"),
        lambda line: f'{line[:-2]} "{line[-2:]}"',
    ],
)
def test_a_large_file_is_read_alike_whatever_follows_its_clean_rows(tmp_path, many_rows, change):
    values, lines = many_rows
    found = read(save(tmp_path / "t.csv", "\n".join([*lines[:2000], change(lines[2000]), *lines[2001:]])))
    np.testing.assert_array_equal(found.features, values)
    assert (found.ids[-1], found.labels) == ("r2399", ["00", "01", "02"] * 800)


@pytest.mark.parametrize("cell", ["", "lost"])
def test_a_late_fault_of_a_large_file_has_its_row(tmp_path, many_rows, cell):
    lines = many_rows[1]
    text = "\n".join([*lines[:2000], f"x,{cell},{lines[0].split(',', 2)[2]}", *lines[2000:]])
    assert "row 2001, column 2 " in refusal(
        save(tmp_path / "t.csv", text.replace(",", ";").replace(".", ","))
    )


@pytest.mark.parametrize(
    ("cell", "value"), [("-7", -7), ("0.5", 0.5), ("70000", 70000), ("99", np.nan), ("0x1F", None)]
)
def test_a_large_file_of_small_whole_numbers_may_hold_any_other_late(tmp_path, cell, value):
    values = np.random.default_rng(0).integers(0, 99, (5000, 110))
    rows = [[*row, "fox" if number % 2 else "cat"] for number, row in enumerate(values.tolist())]
    rows[4990][1] = cell
    path, options = (
        save(tmp_path / "t.csv", rows),
        {"na_values": "99", "missing": "mean"} if cell == "99" else {},
    )
    if value is None:
        assert "row 4991, column 2 holds '0x1F'" in refusal(path)
    else:
        expected = values.astype(float)
        expected[4990, 1] = value
        np.testing.assert_array_equal(read(path, **options).features, expected)
