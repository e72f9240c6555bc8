import json
import os

import numpy as np
import pytest
import xarray

from tests import oracle
from tests.support import command, group, record, table


@pytest.fixture
def photos(tmp_path):
    return oracle.photos(tmp_path / "photos", 45)


def test_the_demo_leaves_everything_that_is_promised(tmp_path):
    done = command("demo", cwd=tmp_path)
    out = tmp_path / "dr-dask-demo"
    run = record(out)
    assert "10 classes" in done.stdout and "guessing the largest class: accuracy 10.00" in done.stdout
    assert all(f"{stage}: " in done.stderr for stage in ("ingest", "fit", "search", "results"))
    assert run["format"] == 1 and run["counts"]["rows"] == run["counts"]["decoded"] == 3000
    assert run["job"]["size"] == [32, 32] and len(run["job"]["dims"]) == 18
    assert 75 < run["best"]["pca"] < 82
    assert (out / "rejected.csv").read_text() == "id,reason\n"
    assert not (out / "scratch").exists()

    best = table(out / "best.csv")
    assert [row["method"] for row in best[:-1]] == ["none", "pca", "rp", "lda", "fa"]
    assert (best[-1]["kind"], best[-1]["dims"]) == ("recommended", str(run["recommended"]["dims"]))

    timed = {(row["method"], row["dims"]): row for row in table(out / "timing.csv")}
    assert all(
        float(timed[row["method"], row["used_dims"]]["seconds_per_query"]) > 0
        for row in table(out / "accuracy.csv")
    )
    assert float(timed["pca", ""]["seconds"]) > 0

    predictions = table(out / "predictions.csv")
    assert ",".join(predictions[0]) == "id,label,fold,predicted,neighbor,distance"
    assert all(row["neighbor"].split("/")[-2] == row["predicted"] for row in predictions)
    right = np.mean([row["label"] == row["predicted"] for row in predictions])
    assert 100 * right == pytest.approx(run["recommended"]["accuracy"], abs=1e-4)

    data = xarray.open_zarr(out / run["data"], consolidated=False)
    results = xarray.open_zarr(out / run["results"], consolidated=False)
    model = xarray.open_zarr(out / run["results"], group=results.attrs["method"], consolidated=False)
    assert data["features"].dims == ("row", "feature") and data["features"].dtype == np.uint8
    assert model["neighbor"].dims == ("repeat", "dims", "row")
    assert results["embedding"].dims == ("row", "component") and results["embedding"].dtype == np.float32
    reduced = (
        (data["features"].values - model["mean"].values)
        @ model["components"].values.T
        / model["scale"].values
    )
    np.testing.assert_allclose(results["embedding"], reduced[:, : results.attrs["dims"]], atol=1e-3)


def test_a_rerun_redoes_only_what_its_options_change(dr, photos, tmp_path):
    run = ["run", photos, "--out", tmp_path / "out", "--dims", "2,5", "--json"]
    first = json.loads(dr(*run, "--methods", "pca").stdout)
    again = dr(*run, "--methods", "pca")
    assert "Nothing has changed" in again.stderr and "tasks in" not in again.stderr
    assert json.loads(again.stdout)["accuracy"] == first["accuracy"]
    more = dr(*run, "--methods", "pca,lda")
    assert "search pca: reused" in more.stderr and "search lda: no answers" in more.stderr
    assert json.loads(more.stdout)["accuracy"][:2] == first["accuracy"]


def test_ingesting_the_same_rows_again_keeps_the_results(dr, photos, tmp_path):
    out = tmp_path / "out"
    dr("run", photos, "--out", out, "--methods", "none")
    accuracy = (out / "accuracy.csv").read_bytes()
    assert json.loads(dr("ingest", photos, "--out", out, "--json").stdout)["counts"]["reused"] == 45
    assert (out / "accuracy.csv").read_bytes() == accuracy
    assert "Nothing has changed" in dr("run", photos, "--out", out, "--methods", "none").stderr


@pytest.mark.parametrize("damage", ["flipped", "deleted"])
def test_a_rerun_mends_published_results(dr, photos, tmp_path, damage):
    out = tmp_path / "out"
    dr("run", photos, "--out", out, "--methods", "pca", "--dims", 3)
    chunk = out / record(out)["results"] / "embedding/c/0/0"
    whole = chunk.read_bytes()
    chunk.unlink() if damage == "deleted" else chunk.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
    dr("run", photos, "--out", out, "--methods", "pca", "--dims", 3)
    assert chunk.read_bytes() == whole


def test_where_nothing_beats_guessing_that_comes_first(dr, tmp_path):
    random = np.random.default_rng(0)
    source = oracle.saved(tmp_path, random.normal(size=(200, 5)), random.integers(2, size=200))
    printed = dr("run", source, "--out", tmp_path / "out").stdout
    assert printed.startswith("Nothing beats guessing") and "recommended" not in printed
    assert {row["beats_guessing"] for row in table(tmp_path / "out/best.csv")} == {"false"}
    assert group(tmp_path / "out", "results")["pca/dims"][:].tolist() == [1, 2, 3, 4, 5]


def test_names_stay_text(dr, tmp_path):
    classes = ("=1+1", "red\x1b[31m", 'a,"b"\rc')
    out = tmp_path / "out"
    done = dr(
        "run",
        oracle.photos(tmp_path / "photos", 30, classes),
        "--out",
        out,
        "--methods",
        "none",
        "--export",
        "csv",
    )
    assert "\x1b" not in done.output and "\r" not in done.output
    for name in ("predictions.csv", "reduced.csv"):
        assert {row["label"] for row in table(out / name)} == {"'=1+1", *classes[1:]}
        assert not any(row["id"].startswith("=") for row in table(out / name))


def test_plan_writes_nothing_and_run_prints_it_first(dr, photos, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    planned = dr("plan", photos, "--out", tmp_path / "out", "--methods", "none").stdout
    assert sorted(tmp_path.rglob("*")) == before
    assert all(word in planned for word in ("Rows: 45", "Memory per worker", "Disk", "Tasks", "Time"))
    assert dr("run", photos, "--out", tmp_path / "out", "--methods", "none").stderr.startswith(planned)


def test_a_plan_of_hours_points_to_queries():
    from dr_dask.options.job import Job
    from dr_dask.planning.costs import plan
    from dr_dask.planning.resources import Resources
    from dr_dask.store.schema import Shape

    shape, cluster = Shape(100_000_000, 1024, "uint8", 1000), Resources(256, 1, 4 * 10**9)
    whole, sampled = plan(Job(), shape, cluster), plan(Job(queries=20_000), shape, cluster)
    assert "--queries" in str(whole) and "--queries" not in str(sampled)
    assert sampled.tasks > 4 * 256 and sampled.worker_bytes < cluster.memory_limit


def test_a_search_that_cannot_fit_is_refused_before_work(dr, photos, tmp_path):
    run = [
        "run",
        photos,
        "--out",
        tmp_path / "out",
        "--methods",
        "rp",
        "--size",
        1024,
        "--memory-limit",
        "1GB",
    ]
    message = dr(*run, status=2).stderr
    assert "GB per worker; workers have 1.0 GB" in message and "--memory-limit" in message
    assert not (tmp_path / "out").exists()


def test_a_run_reuses_an_ingested_table_but_checks_its_labels(dr, tmp_path):
    rows = "".join(f"{number**0.5},{number % 7},{'xy'[number % 2]}\n" for number in range(12))
    source, options = tmp_path / "table.csv", ["--out", tmp_path / "out"]
    source.write_text(f"a,b,class\n{rows}")
    dr("ingest", source, *options)
    dr("run", source, *options, "--methods", "none", "--folds", 2)
    assert record(tmp_path / "out")["counts"]["reused"] == 12
    source.write_text(f"a,b,class\n{rows}0.3,2,\n")
    dr("ingest", source, *options)
    assert "no label" in dr("run", source, *options, status=2).stderr


def test_names_that_the_terminal_cannot_show_are_spelled_out(dr, tmp_path):
    np.save(tmp_path / "rows.npy", np.ones((1, 1)))
    ingest = ["ingest", tmp_path / "rows.npy", "--out", tmp_path / "猫"]
    dr(*ingest)
    printed = command(*ingest, env=os.environ | {"PYTHONIOENCODING": "latin-1"}).stdout
    assert printed.startswith("1 row of 1 feature.") and "\\u732b" in printed


@pytest.mark.parametrize(("name", "array"), [("data", "features"), ("results", "embedding")])
def test_an_older_runs_groups_are_checked_before_they_are_published_again(dr, tmp_path, name, array):
    source, out = oracle.saved(tmp_path, *oracle.blobs(20, 4)), tmp_path / "out"
    dr("reduce", source, "--out", out)
    chunk = out / record(out)[name] / array / "c/0/0"
    whole = chunk.read_bytes()
    dr("reduce", source, "--out", out, "--normalize")
    chunk.unlink()
    dr("reduce", source, "--out", out)
    assert chunk.read_bytes() == whole
