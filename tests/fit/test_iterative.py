"""The solver for many rows of many features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from dr_dask.core.reducers import iterative
from dr_dask.errors import DrDaskError, InputError
from tests.fit.samples import (
    correlated,
    dealt,
    fitted,
    model,
    run,
    watched,
)


def white_noise(rows, features, dtype):
    return np.random.default_rng(0).integers(256, size=(rows, features)).astype(dtype)


def far_and_unequal(rows, features, dtype):
    if dtype == np.uint8:
        return (255 - (correlated(rows, features) > 2)).astype(dtype)
    return correlated(rows, features) * np.geomspace(1e3, 1e-2, features) + 1e6


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("make", [correlated, white_noise, far_and_unequal])
def test_iterated_variances_are_within_a_thousandth_of_exact(tmp_path, iterating, make, dtype):
    rows = make(700, 400, dtype=dtype)
    results = fitted(tmp_path, rows, methods="pca,fa", dims=20)
    for method, exact in (("pca", rows.astype(float)), ("fa", StandardScaler().fit_transform(rows))):
        found, oracle = model(results[method].final[0]), PCA(20, svd_solver="full").fit(exact)
        assert results[method].notes == {"solver": "iterative", "converged": True}
        assert_allclose(found["explained_variance"], oracle.explained_variance_, rtol=1e-3)
        measured = np.var((rows - found["mean"]) @ found["components"].T, axis=0, ddof=1)
        assert_allclose(measured, oracle.explained_variance_, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("rank", [0, 5])
def test_iteration_stops_at_the_rank(tmp_path, iterating, rank, dtype):
    rows = np.tile(correlated(600, 5, dtype=dtype), 30) * (rank > 0)
    for result in fitted(tmp_path, rows, methods="pca,fa", dims="20,100%").values():
        assert result.final[0].used == ((0, max(1, rank)), (1, max(1, rank)))


def test_iterated_lda_says_that_it_kept_to_a_subspace(tmp_path, iterating):
    label = np.arange(600) % 3
    rows = correlated(600, 100) + 4 * correlated(3, 100, seed=1)[label]
    result = fitted(tmp_path, rows, label, methods="lda", dims=2)["lda"]
    points = rows @ model(result.final[0])["components"].T
    centres = np.stack([points[label == one].mean(axis=0) for one in range(3)])
    assert result.notes["subspace"] == 10
    assert np.mean(np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1) == label) > 0.99


def test_a_rule_beyond_the_iterated_components_is_an_error(tmp_path, iterating):
    ctx = watched(tmp_path, methods="pca", dims="95%", folds=20)
    with pytest.raises(InputError, match="95% needs more than the 10 leading components"):
        run(ctx, correlated(600, 100), fold=dealt(600, 20))
    assert ctx.ran.count("start") < 20


def test_iteration_that_does_not_converge_fails(tmp_path, iterating, monkeypatch):
    monkeypatch.setattr(iterative, "MOST_PASSES", 2)
    with pytest.raises(DrDaskError, match="did not converge in 2 passes"):
        fitted(tmp_path, white_noise(600, 200, float), methods="pca", dims=5)
