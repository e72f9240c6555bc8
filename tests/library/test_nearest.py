"""`nearest` against brute force, in memory, lazily, and beyond the workers' memory."""

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

import dr_dask
from dr_dask.array import blocks, nearest
from tests import oracle


@pytest.fixture(params=[0, 2**27], ids=["recomputed", "shared"])
def small_blocks(monkeypatch, request):
    monkeypatch.setattr(nearest, "MOST_SHARED_BYTES", request.param)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)


@pytest.mark.parametrize("chunks", [(None, None), ((17, 5), None), (None, (31, 12)), ((40, 12), (200, 1))])
def test_any_chunking_equals_brute_force(small_blocks, chunks):
    random = np.random.default_rng(0)
    plain = [random.integers(4, size=(count, 12)).astype(float) for count in (70, 200)]  # many ties
    folds, dims = [random.integers(-1, 2, len(rows)) for rows in plain], [12, 3, 7]
    given = [da.from_array(rows, own) if own else rows for rows, own in zip(plain, chunks, strict=True)]
    found = dr_dask.nearest(
        *given, 4, dims, *(da.from_array(fold, 9) if any(chunks) else fold for fold in folds)
    )
    assert all(isinstance(one, da.Array if any(chunks) else np.ndarray) for one in found)
    distances, rows = da.compute(*found)
    for at, length in enumerate(dims):
        queries, references = (one[:, :length] for one in plain)
        assert (rows[at] == oracle.nearest(queries, references, folds[0][:, None] == folds[1], 4)).all()
        assert_allclose(distances[at], np.linalg.norm(queries[:, None] - references[rows[at]], axis=2))


def test_on_a_cluster_with_persisted_references(small_blocks, client):
    rows = oracle.blobs(90, 12)[0]
    for references in (client.persist(da.from_array(rows, 30)), da.from_array(rows, (30, 5))):
        found = client.compute(dr_dask.nearest(rows[:50] + 0.1, references)[1]).result()
        assert (found == oracle.nearest(rows[:50] + 0.1, rows)).all()


@pytest.mark.parametrize("wrap", [np.asarray, da.asarray])
def test_folds_of_any_kind_and_too_few_references(wrap):
    points = np.arange(3.0)[:, None]
    found = dr_dask.nearest(wrap(points), points, 2, query_fold=["a", "a", "b"], reference_fold=list("aab"))
    distances, rows = da.compute(*found)
    assert rows.tolist() == [[2, -1], [2, -1], [1, 0]] and distances[0].tolist() == [2, np.inf]
    assert dr_dask.nearest(wrap(points[:0]), points)[1].shape == (0, 1)


def test_nothing_is_computed_until_it_is_asked_for():
    def never(block):
        raise AssertionError

    rows = da.zeros((50, 4), chunks=10).map_blocks(never, meta=np.empty((0, 0)))
    reduced = dr_dask.PCA(2).fit(oracle.blobs(20, 4)[0]).transform(rows)
    assert dr_dask.nearest(reduced, reduced, 3)[1].shape == (50, 3)


def test_rows_that_a_filter_has_left_uncounted():
    rows = da.from_array(oracle.blobs(60, 4)[0], 16)
    kept = rows[rows[:, 0] > 0]
    assert (dr_dask.nearest(kept, kept)[1].compute()[:, 0] == np.arange(len(kept.compute()))).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"queries": np.ones((2, 4))}, "4 features"),
        ({"queries": np.ones((2, 3, 1))}, "reshape"),
        ({"queries": np.full((2, 3), np.nan)}, "NaN"),
        ({"k": 0}, "k must"),
        ({"dims": [2, 4]}, "dims must"),
        ({"query_fold": [0, 1]}, "both"),
        ({"query_fold": [0], "reference_fold": [0, 1]}, "one fold for each"),
    ],
)
def test_bad_arguments_are_explained(arguments, words):
    with pytest.raises(dr_dask.InputError, match=words):
        dr_dask.nearest(**{"queries": np.ones((2, 3)), "references": np.ones((2, 3))} | arguments)


@pytest.mark.slow
def test_an_array_four_times_the_workers_memory_gives_the_commands_answers(tmp_path):
    from distributed import Client

    limit, features, block = 450_000_000, 128, 2**15
    count = block * (1 + 8 * limit // (8 * features * block))
    # Few distinct values compress well, so the test needs little disk.
    stored = zarr.create_array(tmp_path / "x.zarr", shape=(count, features), chunks=(block, 32), dtype="f8")
    falling, base = (
        1 + np.arange(features, 0, -1) ** 2 // 64,
        np.random.default_rng(0).random((block, features)),
    )
    for number in range(count // block):
        stored[number * block : (number + 1) * block] = np.floor(base * falling) + number * (falling > 200)
    queries = np.floor(np.random.default_rng(1).random((300, features)) * falling)

    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, memory_limit=limit, **place) as client:
        rows, workers = da.from_zarr(stored), set(client.nthreads())
        assert rows.nbytes >= 4 * 2 * limit
        pca = dr_dask.PCA(8).fit(rows)
        distances, found = da.compute(*dr_dask.nearest(pca.transform(queries), pca.transform(rows), 3))
        assert set(client.nthreads()) == workers, "a worker was killed"
    model = dr_dask.reduce(tmp_path / "x.zarr", tmp_path / "model", dims=8, workers=2)
    answers = dr_dask.predict(model, queries, tmp_path / "found", neighbors=3, workers=2).results
    assert (answers["neighbor"][:] == found).all()
    assert_allclose(answers["distance"][:], distances)
