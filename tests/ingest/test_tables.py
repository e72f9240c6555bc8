"""What ingest adds to the reading of a table."""

import numpy as np
import pandas as pd
import pytest

from tests.ingest.making import write_archive


def frame(rows):
    values = np.random.default_rng(0).normal(size=(rows, 2)).round(4)
    names = [f"r{row}" for row in range(rows)]
    return pd.DataFrame(
        {"name": names, "u": values[:, 0], "v": values[:, 1], "class": np.resize(["a", "b"], rows)}
    )


@pytest.mark.slow
def test_many_packs_with_rows_left_out_and_values_filled(ingest, tmp_path):
    rows = frame(80_000)
    rows.loc[::7, "u"], rows.loc[::11, "class"] = np.nan, None
    rows.to_parquet(tmp_path / "t.parquet")
    stored = ingest(tmp_path / "t.parquet", "--missing", "mean", "--unlabeled", "skip")
    expected = rows.fillna({"u": rows["u"].mean()}).dropna()
    assert stored.ids == expected["name"].tolist() and stored.labels == expected["class"].tolist()
    np.testing.assert_allclose(stored.features, expected[["u", "v"]], rtol=1e-9)


def test_dropped_rows_stay_listed_when_nothing_is_read(ingest, tmp_path):
    rows = frame(20)
    rows.loc[3:9, "v"] = np.nan
    source = write_archive(tmp_path / "t.zip", {"t.csv": rows.to_csv(index=False)})
    first, again = (ingest(source, "--missing", "drop") for _ in range(2))
    assert list(first.rejected) == [f"r{row}" for row in range(3, 10)] and first.counts["rows"] == 13
    again.assert_equal(first)
    assert (again.counts["decoded"], again.counts["rejected"]) == (0, 7) and "tasks" not in again.log


def test_new_rows_are_filled_with_the_stored_means(ingest, tmp_path):
    rows = frame(20)
    rows.to_csv(tmp_path / "t.csv", index=False)
    fitted = ingest(tmp_path / "t.csv", "--missing", "mean", "--dims", 1, command="reduce")
    (tmp_path / "new.csv").write_text("name,v,u\nx,1.5,\ny,2.5,100.5\n")
    new = ingest(tmp_path / "new.csv", "--model", fitted.out, out="new", command="reduce")
    np.testing.assert_allclose(new.features, [[rows["u"].mean(), 1.5], [100.5, 2.5]])


def test_none_means_that_there_is_no_such_column(ingest, tmp_path):
    (tmp_path / "t.csv").write_text(
        "dose,u,grade\n" + "".join(f"{n + 1},{n % 7}.5,{n % 2}\n" for n in range(40))
    )
    stored = ingest(tmp_path / "t.csv", "--id-column", "none", "--label-column", "none")
    assert stored.features[9].tolist() == [10, 2.5, 1] and set(stored.labels) == {None}


def test_groups_and_options_for_images(ingest, refused, tmp_path):
    frame(12).assign(who=[f"p{row // 3}" for row in range(12)]).to_csv(tmp_path / "t.csv", index=False)
    stored = ingest(tmp_path / "t.csv", "--group-column", "who", "--label-column", "class")
    assert stored.arrays["group"].tolist() == [row - row % 3 for row in range(12)]
    assert "--size is for images" in refused(tmp_path / "t.csv", "--size", 8)


def test_splits_are_remembered_with_the_training_rows_first(ingest, tmp_path):
    rows = frame(12).assign(split=["test", "Validation", "train"] * 4)
    rows.to_csv(tmp_path / "t.csv", index=False)
    stored, expected = ingest(tmp_path / "t.csv"), pd.concat([rows[2::3], rows[1::3], rows[::3]])
    assert (stored.ids, stored.labels) == (list(expected["name"]), list(expected["class"]))
    assert (
        stored.arrays["splits"][stored.arrays["split"]].tolist() == ["train"] * 4 + ["val"] * 4 + ["test"] * 4
    )
    np.testing.assert_array_equal(stored.features, expected[["u", "v"]])
    assert "missing" not in stored.arrays


def test_filled_values_are_marked(ingest, tmp_path):
    rows = frame(20)
    rows.loc[3:5, "v"] = np.nan
    rows.to_csv(tmp_path / "t.csv", index=False)
    stored = ingest(tmp_path / "t.csv", "--missing", "mean")
    np.testing.assert_array_equal(stored.arrays["missing"], rows[["u", "v"]].isna())


def test_a_patients_rows_share_a_fold_and_take_the_patients_label(ingest, tmp_path):
    rows = frame(12).drop(columns=["name", "class"]).assign(patient_id=np.arange(12) // 4)
    rows.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "labels.csv").write_text("patient_id,finding\n2,b\n1,a\n0,a\n")
    stored = ingest(tmp_path / "t.csv", "--labels", tmp_path / "labels.csv")
    assert stored.arrays["group"].tolist() == [row - row % 4 for row in range(12)]
    assert stored.labels == ["a"] * 8 + ["b"] * 4
