"""Tables through the real command."""

import numpy as np
import pandas as pd
import pytest

from tests.support import command, group, record, table
from tests.tables.samples import HEADER, IDS, LABELS, ROWS, VALUES, as_text, save

FRAME = pd.DataFrame(ROWS, columns=HEADER)
QUICK = ("--methods", "none,pca", "--dims", 2, "--folds", 3)


def stored(out):
    data = group(out, "data")
    return data["features"][:], list(data["id"][:]), list(data["classes"][:][data["label"][:]])


def test_a_file_from_a_european_spreadsheet_gives_the_clean_files_accuracies(dr, tmp_path):
    rows = [[" Messwerte "], [], [name.upper() for name in HEADER], *ROWS[:9], [], *ROWS[9:]]
    saved = "\ufeff" + as_text(rows, delimiter=";", lineterminator="\r\n").replace(".", ",")
    for name, content in (("clean", [HEADER, *ROWS]), ("saved", saved)):
        dr("run", save(tmp_path / f"{name}.csv", content), *QUICK, "--out", tmp_path / name)
    assert table(tmp_path / "saved" / "accuracy.csv") == table(tmp_path / "clean" / "accuracy.csv")
    np.testing.assert_equal(stored(tmp_path / "saved"), (VALUES, IDS, LABELS))


def test_missing_values_stop_the_run_or_are_dropped_or_filled(dr, tmp_path):
    source = save(tmp_path / "table.csv", [HEADER, [IDS[0], 99, *ROWS[0][2:]], *ROWS[1:]])
    ingest = ("ingest", source, "--na-values", 99, "--out")
    assert "row 2, column 'length'" in dr(*ingest, tmp_path / "error", status=2).output
    dr(*ingest, tmp_path / "drop", "--missing", "drop")
    np.testing.assert_equal(stored(tmp_path / "drop"), (VALUES[1:], IDS[1:], LABELS[1:]))
    assert [row["id"] for row in table(tmp_path / "drop" / "rejected.csv")] == IDS[:1]
    dr(*ingest, tmp_path / "mean", "--missing", "mean")
    assert stored(tmp_path / "mean")[0][0, 0] == pytest.approx(VALUES[1:, 0].mean())


def test_genes_as_rows_are_joined_to_their_labels_by_id(dr, tmp_path):
    FRAME.set_index("sample").iloc[:, :-1].T.to_csv(tmp_path / "genes.csv")
    labels = save(
        tmp_path / "labels.xlsx", [("sample", "diagnosis"), *zip(IDS[::-1], LABELS[::-1], strict=True)]
    )
    dr("ingest", tmp_path / "genes.csv", "--transpose", "--labels", labels, "--out", tmp_path / "out")
    np.testing.assert_equal(stored(tmp_path / "out"), (VALUES, IDS, LABELS))


def test_a_folder_of_embeddings_is_read_again_when_a_part_changes(dr, tmp_path):
    source, out = tmp_path / "vectors", tmp_path / "out"
    source.mkdir()
    for values in (VALUES, np.vstack([VALUES[:12], -VALUES[12:]])):
        frame = pd.DataFrame({"id": IDS, "label": LABELS, "embedding": list(values)})
        frame[12:].to_parquet(source / "part.1.parquet", index=False)
        if not out.exists():
            frame[:12].to_parquet(source / "part.0.parquet", index=False)
        dr("ingest", source, "--normalize", "--out", out)
        unit = values / np.linalg.norm(values, axis=1, keepdims=True)
        np.testing.assert_allclose(stored(out)[0], unit, rtol=1e-6)


def test_predict_finds_the_stored_columns_by_name(dr, tmp_path):
    dr("run", save(tmp_path / "old.csv", [HEADER, *ROWS]), *QUICK, "--out", tmp_path / "model")
    FRAME[["mass", "sample", "count", "width", "length"]].to_excel(tmp_path / "new.xlsx", index=False)
    dr("predict", tmp_path / "model", tmp_path / "new.xlsx", "--out", tmp_path / "out")
    found = table(tmp_path / "out" / "predictions.csv")
    assert [(row["id"], row["neighbor"], row["predicted"]) for row in found] == list(
        zip(IDS, IDS, LABELS, strict=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_larger_than_a_workers_memory(tmp_path, suffix):
    import pyarrow as pa
    import pyarrow.parquet as pq

    block = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (5000, 400))).add_prefix("x")
    block["class"], copies = np.arange(5000) % 3, 32  # 512 MB as float64
    source = tmp_path / f"tall.{suffix}"
    if suffix == "csv":
        source.write_text(",".join(block) + "\n" + block.to_csv(index=False, header=False) * copies)
    else:
        pq.write_table(pa.concat_tables([pa.table(block)] * copies), source)
    command("ingest", source, "--workers", 1, "--memory-limit", "500MB", "--out", tmp_path / "out")
    assert record(tmp_path / "out")["counts"]["rows"] == 5000 * copies
    np.testing.assert_array_equal(group(tmp_path / "out", "data")["features"][-5000:], block.iloc[:, :-1])
