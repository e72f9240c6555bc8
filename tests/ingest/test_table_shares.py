"""Large tables are read in shares. Here the shares are tiny, and one read of the whole is the oracle."""

from itertools import count

import numpy as np
import pandas as pd
import pytest

from dr_dask.sources.tables import read, shares
from dr_dask.stages.ingest import pieces

ROWS = 900


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.integers(1000, size=(ROWS, 4)) / 4).add_prefix("x")
    return numbers.assign(label=random.choice(["cat", "dög"], ROWS))


@pytest.fixture(params=["by cell", "by Arrow"])
def both(request, ingest, monkeypatch):
    """Ingests a table whole and in shares."""
    if request.param == "by Arrow":
        monkeypatch.setattr(read, "MANY_NUMBERS", 0)

    def run(file, *options, status=0):
        whole = ingest(file, *options, out="whole", status=status)
        monkeypatch.setattr(shares, "SHARE_BYTES", 5000)
        return whole, ingest(file, *options, out="shared", status=status)

    return run


def tasks(stored):
    return [
        int(line.split()[1].partition("/")[0]) for line in stored.log.splitlines() if line.startswith("read:")
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_rows_keep_their_numbers_and_places(both, frame, tmp_path, ending):
    frame.loc[[3, 700], "x1"] = np.nan
    lines = frame.to_csv(index=False).splitlines()
    (file := tmp_path / "t.csv").write_bytes(ending.join([*lines[:300], "", *lines[300:]]).encode())
    whole, shared = both(file, "--missing", "drop")
    shared.assert_equal(whole)
    assert shared.ids[-1] == str(ROWS) and "row 703" in shared.rejected["701"]
    assert tasks(shared) == [1 + file.stat().st_size // 5000, 1]


def test_a_cell_of_many_lines_is_not_cut(both, frame, tmp_path):
    frame["name"] = [f"n{row}" for row in range(ROWS)]
    frame.loc[400, "name"] = "1,2,3,4,cat,x\n" * 500 + "end"
    frame.to_csv(tmp_path / "t.csv", index=False)
    whole, shared = both(tmp_path / "t.csv", "--id-column", "name")
    shared.assert_equal(whole)
    assert shared.ids == frame["name"].tolist()


def test_a_decimal_comma_that_shows_late_counts_from_there_on(both, tmp_path):
    lines = ["a;b;label", *(f"{row};{row % 7};{'xy'[row % 2]}" for row in range(2000))]
    lines[700], lines[1900] = "1.5;2;x", "1.234;2;x"
    (tmp_path / "t.csv").write_text("\n".join(lines))
    whole, shared = both(tmp_path / "t.csv")
    shared.assert_equal(whole)
    assert shared.features[1899, 0] == 1.234


@pytest.mark.parametrize(
    "row, words", [("1,2,oops,4,cat", "row 802, column 'x2'"), ("1,2,3,4,Total", "sums up")]
)
def test_a_fault_is_told_with_its_place(both, frame, tmp_path, row, words):
    lines = frame[:800].to_csv(index=False).splitlines()
    (tmp_path / "t.csv").write_text("\n".join([*lines, row, *lines[1:3]]))
    whole, shared = both(tmp_path / "t.csv", status=2)
    assert words in shared and shared.splitlines()[-1] == whole.splitlines()[-1]


def test_row_groups_and_files_are_shared_among_workers(ingest, client, frame, tmp_path, monkeypatch):
    (tmp_path / "t").mkdir()
    frame[:600].to_parquet(tmp_path / "t/train-0.parquet", index=False, row_group_size=50)
    frame[600:].to_parquet(tmp_path / "t/test-0.parquet", index=False, row_group_size=100)
    whole = ingest(tmp_path / "t", out="whole")
    monkeypatch.setattr(shares, "SHARE_BYTES", 5000)
    shared = ingest(tmp_path / "t", out="shared")
    shared.assert_equal(whole)
    assert tasks(shared)[0] > 4 and (shared.features == frame.to_numpy()[:, :4]).all()


def test_a_read_that_was_cut_off_resumes(ingest, frame, tmp_path, monkeypatch):
    frame.to_csv(file := tmp_path / "t.csv", index=False)
    whole, save = ingest(file, out="whole"), pieces.Reading._save
    monkeypatch.setattr(shares, "SHARE_BYTES", 5000)
    begun = count()

    def failing(self, batches, stem):
        if next(begun) > 2:
            raise OSError("the disk has gone")
        return save(self, batches, stem)

    with monkeypatch.context() as patch:
        patch.setattr(pieces.Reading, "_save", failing)
        ingest(file, status=1)
    resumed = ingest(file)
    resumed.assert_equal(whole)
    assert tasks(resumed) == [1 + file.stat().st_size // 5000 - 3]
