"""Columns and rows that pass for features, labels and samples."""

import numpy as np
import pandas as pd
import pytest

from dr_dask.options.job import Job
from dr_dask.sources.labels.path_lists import is_path_list
from dr_dask.store.location import Location
from tests.tables.samples import read, refusal, save

VALUES = np.random.default_rng(0).normal(size=(36, 4)).round(3)
FRAME = pd.DataFrame(VALUES, columns=list("abcd"))
CODES = np.arange(36) % 3
PETS = np.array(["cat", "dog", "fox"])[CODES]


def written(folder, frame):
    frame.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({"pet_code": CODES, "kind": PETS}, PETS),
        ({"y_2": CODES + 1, "y": CODES}, CODES),
        ({"pet": PETS, "y": CODES}, CODES),
        ({"y": CODES, "fold": np.arange(36) // 8}, CODES),
    ],
)
def test_folds_and_the_label_in_another_coding_are_no_features(tmp_path, columns, labels):
    found = read(written(tmp_path, FRAME.assign(**columns)))
    assert (found.labels, found.features.tolist()) == (list(map(str, labels)), VALUES.tolist())


@pytest.mark.parametrize("name", ["y", "Diagnosis", "outcome"])
def test_an_outcome_rivals_a_last_column_of_codes(tmp_path, name):
    message = refusal(written(tmp_path, FRAME.assign(**{name: CODES}, smoker=np.arange(36) % 2)))
    assert f"'{name}': '0', '1', '2'" in message and "'smoker': '0', '1'" in message


def test_a_header_of_numbers_that_joined_files_repeat(tmp_path):
    text = pd.DataFrame(VALUES).assign(kind=PETS).to_csv(index=False)
    assert "--header" in refusal(path := save(tmp_path / "table.csv", text * 2))
    assert "row 38 repeats the header" in refusal(path, header=True)


def test_several_rows_of_totals(tmp_path):
    frame = FRAME.assign(kind=[*PETS[:-2], "Mean", "SD"])
    assert "row 36, 'Mean', sums up" in refusal(written(tmp_path, frame))


@pytest.mark.parametrize("spell", [lambda row: str(tuple(row)), lambda row: " ".join(map(str, row))])
def test_embeddings_in_any_spelling_beside_paths_are_the_features(tmp_path, spell):
    cells = {
        "path": [f"{row}.png" for row in range(36)],
        "embedding": map(spell, VALUES.tolist()),
        "label": PETS,
    }
    path = written(tmp_path, pd.DataFrame(cells))
    assert not is_path_list(Location.of(path), Job()) and read(path).features.tolist() == VALUES.tolist()


def test_embeddings_that_cannot_be_read_are_not_passed_over(tmp_path):
    cells = {"path": [f"{row}.png" for row in range(36)], "embedding": map(bytes, VALUES), "label": PETS}
    pd.DataFrame(cells).to_parquet(path := tmp_path / "table.parquet")
    assert not is_path_list(Location.of(path), Job()) and "'embedding' holds records or bytes" in refusal(
        path
    )
