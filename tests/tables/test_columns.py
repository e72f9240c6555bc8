"""Which column is the label, the id or a feature; missing values; and new tables for a stored model."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

from dr_dask.sources.tables import TableLayout
from tests.tables.samples import (
    HEADER,
    IDS,
    LABELS,
    ROWS,
    VALUES,
    assert_clean,
    labelled,
    read,
    refusal,
    save,
)

FRAME = pd.DataFrame(ROWS, columns=HEADER)
BARE = FRAME.drop(columns="sample")
CODES = np.arange(24) // 8


@pytest.fixture
def saved(tmp_path):
    def write(frame, name="table.csv", **options):
        frame.to_csv(tmp_path / name, **{"index": False} | options)
        return tmp_path / name

    return write


def inserted(frame, position, name, values):
    frame = frame.copy()
    frame.insert(position, name, values)
    return frame


def test_the_log_says_which_column_is_the_label(saved, caplog):
    with caplog.at_level(logging.INFO, "dr_dask"):
        read(saved(FRAME))
    assert "4 features; the label is 'class'; the id is 'sample'" in caplog.text


def test_labels_stay_as_written(saved):
    labels = ["1", "01", "1.0", "NA", "None", "a", "A", "=1+1"] * 3
    assert read(saved(FRAME.assign(**{"class": labels}))).labels == labels


@pytest.mark.parametrize("column", ["class", " CLASS ", 1])
def test_a_label_in_front_is_named_or_numbered(saved, column):
    path = saved(FRAME[["class", *HEADER[:-1]]])
    assert_clean(read(path))
    assert_clean(read(path, label_column=column))


def test_the_oesophageal_tables_last_column_is_refused(shared):
    message = refusal(shared / "oesophageal" / "tuyns.csv")
    assert "looks like a measurement, with 162 values):\n  'case': '0', '1'" in message


@pytest.mark.parametrize(
    ("frame", "rivals"),
    [
        (BARE.assign(**{"class": CODES}, remarks=["seen", "new"] * 12), ("class", "remarks")),
        (BARE.assign(**{"class": CODES}, smoker=[0, 1] * 12), ("class", "smoker")),
        (BARE.iloc[:, :-1].assign(smoker=[0, 1] * 12, person_id=CODES), ("person_id", "smoker")),
    ],
)
def test_two_possible_labels_are_not_chosen_between(saved, frame, rivals):
    for needed in (True, False):
        message = refusal(saved(frame), need_labels=needed)
        assert "--label-column" in message and all(f"\n  {name!r}: " in message for name in rivals)


@pytest.mark.parametrize("last", ["class", "species"])
def test_the_label_in_another_coding_is_no_feature(saved, last):
    assert_clean(read(saved(inserted(FRAME, 2, "target", CODES).rename(columns={"class": last}))))


def test_a_last_column_of_subjects_is_the_label(saved):
    assert read(saved(BARE.iloc[:, :-1].assign(subject=CODES))).labels == list(map(str, CODES))


@pytest.mark.parametrize(
    ("position", "name", "values"),
    [
        (0, "", range(24)),
        (0, "Unnamed: 0", range(24)),
        (0, "x", range(101, 125)),
        (2, "x", range(24, 0, -1)),
        (0, "x", np.random.default_rng(0).permutation(24)),
        (1, "PatientID", np.arange(24) ** 2),
        (0, "No.", 7 * np.arange(24)),
        (0, "patient", np.arange(24) // 2),
        (5, "id", range(24)),
    ],
)
def test_a_row_number_or_an_id_is_no_feature(saved, position, name, values):
    found = read(saved(inserted(BARE, position, name, values)))
    np.testing.assert_array_equal(found.features, VALUES)
    assert found.labels == LABELS


def test_row_numbers_are_seen_without_a_header(saved):
    np.testing.assert_array_equal(read(saved(BARE, index=True, header=False)).features, VALUES)


def test_a_column_that_only_rises_is_refused_until_an_option_says_what_it_is(saved):
    path = saved(inserted(BARE, 0, "code", 1000 + np.arange(24) ** 2))
    assert "'code' looks like a row number or an id" in refusal(path)
    assert read(path, id_column="code").ids[:2] == ["1000", "1001"]
    assert read(path, ignore_columns="code").names == HEADER[1:-1]
    assert read(path, id_column="none").names == ["code", *HEADER[1:-1]]


def test_unordered_codes_in_front_of_a_table_without_a_header(saved):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(60, 3))).assign(label=np.arange(60) // 20)
    path = saved(inserted(frame, 0, "code", 1000 * frame["label"] + random.permutation(60)), header=False)
    assert "'column 1' looks like a row number or an id" in refusal(path)
    assert read(path, id_column=1).features.shape == (60, 3)


def test_groups_and_ignored_columns(saved):
    frame = inserted(FRAME, 1, "ward", ["a", "b"] * 12).assign(note1="x", note2="y")
    found = read(saved(frame), group_column="Ward", ignore_columns="note*")
    assert_clean(found)
    assert found.groups == ["a", "b"] * 12


def test_a_table_without_labels(saved):
    whole = BARE.iloc[:, :-1].assign(smoker=[0, 1] * 12)
    assert read(saved(whole), need_labels=False, label_column="none").features.shape == (24, 5)
    found = read(saved(FRAME.iloc[:, :-1]), need_labels=False)
    assert (found.features.tolist(), set(found.labels)) == (VALUES.tolist(), {""})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label_column": "clas"}, "Did you mean 'class'?"),
        ({"label_column": 7}, "nor a position from 1 to 6"),
        ({"label_column": 1, "id_column": "sample"}, "the same column"),
        ({"ignore_columns": "weight"}, "--ignore-columns 'weight' is no column's name"),
        ({"ignore_columns": "2,3,4,5"}, "no column is left to be a feature"),
    ],
)
def test_options_that_do_not_fit(saved, options, cause):
    assert cause in refusal(saved(FRAME), **options)


def with_cell(tmp_path, cell):
    return save(tmp_path / "table.csv", [HEADER, *ROWS[:3], [*ROWS[3][:2], cell, *ROWS[3][3:]], *ROWS[4:]])


@pytest.mark.parametrize("cell", ["", "?", "NA", "n/a", "NaN", "inf", "-Infinity", "1e999", "99.0", "lost"])
def test_a_missing_value_stops_the_run_unless_an_option_handles_it(tmp_path, cell):
    path, options = with_cell(tmp_path, cell), {"na_values": "99,lost"}
    message = refusal(path, **options)
    assert "row 5, column 'width'" in message
    assert "--missing drop" in message
    dropped = read(path, missing="drop", **options)
    np.testing.assert_array_equal(dropped.features, np.delete(VALUES, 3, axis=0))
    assert dropped.dropped == [("s3", "missing value in row 5, column 'width'")]
    assert np.argwhere(np.isnan(read(path, missing="mean", **options).features)).tolist() == [[3, 1]]


@pytest.mark.parametrize("cell", ["about 5", "#DIV/0!", "(0.13)", "5%", "1_000", "2024-03-01", "1.2.3"])
def test_other_text_is_never_taken_for_a_missing_value(tmp_path, cell):
    assert f"row 5, column 'width' holds {cell!r}" in refusal(with_cell(tmp_path, cell), missing="drop")


def test_a_transposed_table_with_its_labels_in_a_row(saved):
    assert_clean(read(saved(FRAME.set_index("sample").T, index=True), transpose=True))


@pytest.fixture
def stored(saved):
    layout = read(saved(FRAME, "old.csv")).layout
    return TableLayout.from_json(json.loads(json.dumps(layout.to_json())))


def test_stored_columns_are_found_by_name(saved, stored):
    frame = FRAME[HEADER[::-1]].rename(columns=lambda name: f"{name.upper()} ").assign(remarks="new")
    assert_clean(read(saved(frame), stored, need_labels=False))


def test_a_new_table_needs_no_label_and_may_have_one_row(saved, stored):
    found = read(saved(FRAME.iloc[:1, :-1]), stored, need_labels=False)
    assert (found.features.tolist(), found.ids, found.labels) == (VALUES[:1].tolist(), IDS[:1], [""])


def test_a_new_table_without_a_header_goes_by_position(saved, stored):
    found = read(saved(BARE.iloc[:, :-1], header=False), stored, need_labels=False)
    np.testing.assert_array_equal(found.features, VALUES)
    assert "same columns in the same order" in refusal(saved(BARE.iloc[:, :3], header=False), stored=stored)


def test_a_stored_column_that_is_absent_is_named(saved, stored):
    assert "this table lacks: 'mass'" in refusal(saved(FRAME.drop(columns="mass")), stored=stored)


def test_stored_nominal_values_apply_to_a_new_csv(tmp_path):
    declared = "@relation r\n@attribute windy {true,false}\n@attribute t real\n@attribute class {a,b}\n"
    layout = read(save(tmp_path / "old.arff", declared + "@data\ntrue,1,a\nfalse,2,b\n")).layout
    found = read(save(tmp_path / "new.csv", "t,windy\n5,FALSE\n7,TRUE\n"), layout, need_labels=False)
    assert found.features.tolist() == [[0, 1, 5], [1, 0, 7]]


PATIENTS = [f"p{row // 4}" for row in range(24)]


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "subject", "lesion_id"])
def test_an_id_that_repeats_is_a_group(saved, name):
    path = saved(inserted(FRAME, 1, name, PATIENTS))
    found = read(path)
    assert_clean(found)
    assert found.groups == PATIENTS and set(read(path, group_column="none").groups) == {""}
    labels = saved(pd.DataFrame({name: PATIENTS, "image_id": IDS, "dx": LABELS}), "labels.csv")
    assert [record[:3] for record in labelled(labels, IDS)] == list(zip(IDS, LABELS, PATIENTS, strict=True))


def test_of_several_ids_that_repeat_the_one_that_holds_the_others_is_the_group(saved):
    frame = FRAME.assign(scan_id=np.arange(24) // 2, case_id=PATIENTS, breed_id=CODES)
    assert read(saved(frame)).groups == PATIENTS
    crossed = saved(frame.assign(scan_id=np.arange(24) % 4))
    assert "--group-column" in refusal(crossed)
    assert read(crossed, group_column="case_id").groups == PATIENTS


def test_patients_who_return_after_the_first_rows(saved):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (600, 2000))).add_prefix("x")
    found = read(saved(inserted(frame, 0, "patient_id", np.arange(600) % 300)))
    assert found.groups == [str(row % 300) for row in range(600)]
