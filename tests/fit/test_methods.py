"""Each method's model against an outside oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh, subspace_angles
from scipy.stats import multivariate_normal
from sklearn.covariance import oas
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from dr_dask.core.reducers import leading, spectra
from dr_dask.core.reducers.base import Spectrum
from dr_dask.core.reducers.methods import fa_ml
from dr_dask.core.reducers.summary import Draft
from dr_dask.errors import InputError
from tests.fit.samples import correlated, dealt, final, fitted, model

LEARNED = "pca,lda,fa,fa-ml"
TALL, WIDE = (2500, 30), (25, 300)


def reduced(found, rows):
    return (rows - found["mean"]) @ found["components"].T


def used(result):
    return [count for _, count in sorted(pair for space in result.final for pair in space.used)]


def assert_is_pca(found, rows):
    oracle = PCA(len(found["components"]), svd_solver="full").fit(rows.astype(float))
    assert_allclose(found["mean"], oracle.mean_, rtol=1e-13, atol=1e-13)
    assert_allclose(found["explained_variance"], oracle.explained_variance_, rtol=1e-9)
    assert_allclose(found["components"], oracle.components_, atol=1e-8)
    assert_allclose(found["explained_variance"] / found["total_variance"], oracle.explained_variance_ratio_)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [TALL, WIDE, (70_000, 12), (31, 30), (40, 1)])
def test_pca_of_every_fold_equals_a_full_svd(tmp_path, shape, dtype):
    rows, fold = correlated(*shape, dtype=dtype), dealt(shape[0], 3)
    result = fitted(tmp_path, rows, fold=fold, methods="pca", dims="4,10")["pca"]
    assert [space.fold for space in result.scored[0]] == [0, 1, 2]
    for space in result.scored[0] + result.final:
        assert_is_pca(model(space), rows[fold != space.fold])


@pytest.mark.parametrize("dtype", [np.int8, np.bool_, np.uint16, np.int64, np.float16])
def test_pca_of_other_types(tmp_path, dtype):
    rows = correlated(*TALL) * 10
    rows = rows > 0 if dtype == np.bool_ else (rows + 200 * (dtype == np.uint16)).astype(dtype)
    assert_is_pca(final(tmp_path, rows, method="pca", dims=5), rows)


def test_pca_of_pixels_that_differ_by_one_grey_level_near_white(tmp_path):
    rows = (255 - (correlated(5000, 20) > 2)).astype(np.uint8)
    assert_is_pca(final(tmp_path, rows, method="pca", dims=20), rows)


def test_pca_resolves_features_of_very_different_sizes(tmp_path):
    rows = np.random.default_rng(0).normal(size=(3000, 6)) * 10.0 ** np.arange(0, -12, -2)
    found = final(tmp_path, rows, method="pca", dims=6)
    assert_allclose(found["explained_variance"], rows.var(axis=0), rtol=0.01)


@pytest.mark.parametrize("smallest", [1e-2, 3e-5, 3e-6, 1e-9])
@pytest.mark.parametrize("constant", [0, 3])
def test_pca_of_many_features_resolves_every_variance(tmp_path, smallest, constant):
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(150, 150)))[0]
    rows = (random.normal(size=(900, 150)) * np.geomspace(1, smallest, 150)) @ turn
    found = final(tmp_path, np.pad(rows, ((0, 0), (constant, 0)), constant_values=2), method="pca", dims=153)
    exact = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) ** 2 / 899
    assert_allclose(found["explained_variance"], exact, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_a_few_components_of_many_features_equal_a_full_svd(tmp_path, dtype, monkeypatch):
    monkeypatch.setattr("scipy.linalg.lapack.dsytrd", None)
    rows = np.random.default_rng(0).normal(size=(1400, 1000)) * 30 / np.arange(1, 1001) ** 0.6 + 128
    assert_is_pca(final(tmp_path, rows.astype(dtype), method="pca", dims=8), rows.astype(dtype))


@pytest.mark.parametrize(
    "values",
    [
        np.ones(1200),
        np.arange(1200) < 20,
        np.linspace(2, 1, 1200),
        np.append([4] * 36, 2 / np.arange(1, 1165)),
    ],
    ids=["equal", "low rank", "flat", "more equal ones than a block"],
)
def test_spectra_that_defeat_lanczos_are_still_right(values):
    found = spectra.of_scatter(np.diag(values).astype(float), count=38)
    assert_allclose(found.values[:38], values[values > 0][:38], rtol=1e-12)
    assert_allclose(found.axes(38) * values, found.axes(38) * found.values[:38, None], atol=1e-12)


def test_pairs_that_pass_over_an_eigenvalue_are_caught():
    values, axes = np.array([9, 5, 5, 4.999, 1]), np.eye(5)
    for found, is_right in (([0, 1, 2, 3], True), ([0, 1, 3], False)):
        assert leading._misses_none(np.diag(values), Spectrum(values[found], (axes[found],))) == is_right


def test_more_folds_than_one_merge_takes(tmp_path):
    rows, fold = correlated(200, 8), dealt(200, 40)
    for space in fitted(tmp_path, rows, fold=fold, methods="pca", dims=3)["pca"].scored[0]:
        assert_is_pca(model(space), rows[fold != space.fold])


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_dimensions_stop_at_the_rank_however_far_from_the_origin(tmp_path, shape, offset):
    rows = correlated(shape[0], 4) @ correlated(4, shape[1], seed=1) + offset
    results = fitted(tmp_path, rows, methods=LEARNED, dims="3,20,100%")
    assert [used(result) for result in results.values()] == [[3, 4, 4], [2, 2, 2], [3, 4, 4], [3, 4, 4]]


def test_the_rank_of_pixels_with_copied_and_constant_columns(tmp_path):
    rows = np.pad(np.tile(correlated(3000, 6, dtype=np.uint8), 3), ((0, 0), (2, 2)), constant_values=251)
    assert [used(result) for result in fitted(tmp_path, rows, methods="pca,fa", dims=22).values()] == [
        [6],
        [6],
    ]


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_fa_is_pca_of_standardized_rows(tmp_path, shape, dtype):
    rows = correlated(*shape, dtype=dtype)
    oracle = PCA(8, svd_solver="full").fit_transform(StandardScaler().fit_transform(rows.astype(float)))
    assert_allclose(reduced(final(tmp_path, rows, method="fa", dims=8), rows), oracle, atol=1e-8)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_constant_columns_change_nothing(tmp_path, shape, dtype):
    rows = correlated(*shape, dtype=dtype)
    padded = np.pad(rows, ((0, 0), (2, 1)), constant_values=np.array(200.1).astype(dtype))
    plain, other = (fitted(tmp_path, one, methods=LEARNED, dims=2) for one in (rows, padded))
    for method in plain:
        expected = np.pad(model(plain[method].final[0])["components"], ((0, 0), (2, 1)))
        assert_allclose(model(other[method].final[0])["components"], expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_identical_rows_give_one_component_of_zeros(tmp_path, shape, dtype):
    results = fitted(tmp_path, np.full(shape, 7.3).astype(dtype), methods=LEARNED, dims="3,95%,kaiser")
    for result in results.values():
        assert used(result) == [1, 1, 1]
        assert not model(result.final[0])["components"].any()


@pytest.mark.parametrize("features", [1, 2, 9])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_folds_of_no_rows_and_models_of_one_row(tmp_path, features, dtype):
    rows, fold = correlated(4, features, dtype=dtype), np.array([0, 0, 0, 2])
    for result in fitted(tmp_path, rows, fold=fold, methods=LEARNED, dims="1,5,kaiser").values():
        assert {space.fold for space in result.scored[0]} == {0, 1, 2}
        for space in result.scored[0]:
            components = model(space)["components"]
            assert np.isfinite(components).all()
            assert all(1 <= count <= len(components) for _, count in space.used)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_values_whose_squares_overflow_are_refused(tmp_path, shape):
    with pytest.raises(InputError, match="too large"):
        fitted(tmp_path, correlated(*shape) * 1e200, methods="pca")


def classes_apart(rows, features, classes, dtype=float):
    label = np.random.default_rng(1).integers(classes, size=rows)
    values = correlated(rows, features) + correlated(classes, features, seed=2)[label]
    return (values * 10 + 128).clip(0, 255).astype(dtype), label


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize(("classes", "dims"), [(5, 4), (5, 2), (3000, 6)])
def test_lda_without_shrinkage_spans_the_same_subspace_as_scikit_learn(tmp_path, classes, dims, dtype):
    rows, label = classes_apart(20_000, 12, classes, dtype)
    fold = dealt(len(rows), 2)
    space = fitted(tmp_path, rows, label, fold, methods="lda", dims=dims, shrinkage=0)["lda"].scored[0][0]
    oracle = LinearDiscriminantAnalysis().fit(rows[fold != 0].astype(float), label[fold != 0])
    assert subspace_angles(model(space)["components"].T, oracle.scalings_[:, :dims]).max() < 1e-7


@pytest.mark.parametrize("shape", [(300, 30), WIDE])
def test_lda_shrinks_the_standardized_scatter_within_classes_by_oas(tmp_path, shape):
    rows, label = classes_apart(*shape, classes=4)
    label[0] = 4  # a class of one row
    scaler = StandardScaler().fit(rows)
    standard = scaler.transform(rows)
    means = np.stack([standard[label == one].mean(axis=0) for one in range(5)])[label]
    within, shrinkage = oas(standard - means, assume_centered=True)
    oracle = eigh(means.T @ means, within)[1].T[::-1][:4] / scaler.scale_
    found = final(tmp_path, rows, label, method="lda", dims=30)
    assert found["shrinkage"] == pytest.approx(shrinkage)
    assert_allclose(np.abs(found["components"]), np.abs(oracle), atol=1e-8)


def test_lda_without_shrinkage_survives_classes_that_separate_perfectly(tmp_path):
    rows, label = classes_apart(*WIDE, classes=3)
    points = reduced(final(tmp_path, rows, label, method="lda", shrinkage=0), rows)
    assert max(points[label == one].std(axis=0).max() for one in range(3)) < 1e-6 * points.std()


def log_likelihood(found, rows):
    """At a maximum, the loadings are the covariances of the features with the factors' expected values."""
    loadings = np.cov(rows.T, bias=True) @ found["components"].T
    covariance, scale = loadings @ loadings.T + np.diag(found["noise_variance"]), rows.std(axis=0)
    density = multivariate_normal(found["mean"] / scale, covariance / scale / scale[:, None])
    return density.logpdf(rows / scale).mean() - np.log(scale).sum()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("rows", [load_wine().data, load_breast_cancer().data, correlated(*WIDE)])
def test_fa_ml_is_at_least_as_likely_as_scikit_learn(tmp_path, rows):
    result = fitted(tmp_path, rows, methods="fa-ml", dims="1,3,8")["fa-ml"]
    assert result.notes["converged"] is True
    for dims, space in zip((1, 3, 8), result.final, strict=True):
        oracle = FactorAnalysis(dims, svd_method="lapack").fit(rows)
        assert len(model(space)["components"]) == dims
        assert log_likelihood(model(space), rows) >= oracle.score(rows) - 1e-6


def test_fa_ml_gives_the_factors_that_scikit_learn_does(tmp_path):
    rows = correlated(1000, 3) @ correlated(3, 12) + np.random.default_rng(5).normal(size=(1000, 12)) / 2
    oracle = FactorAnalysis(2, svd_method="lapack", tol=1e-9).fit_transform(rows)
    assert_allclose(abs(reduced(final(tmp_path, rows, method="fa-ml", dims=2), rows)), abs(oracle), atol=1e-3)


def test_fa_ml_survives_a_duplicated_column(tmp_path):
    rows = load_wine().data[:, [0, *range(13)]]
    result = fitted(tmp_path, rows, methods="fa-ml")["fa-ml"]
    assert result.notes["converged"] is True
    assert used(result) == [*range(1, 14), 13]
    assert all(abs(reduced(model(space), rows)).max() < 10 for space in result.final)


def test_fa_ml_says_when_it_has_not_converged(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(fa_ml, "MOST_STEPS", 1)
    assert fitted(tmp_path, load_wine().data, methods="fa-ml", dims=5)["fa-ml"].notes["converged"] is False
    assert "fa-ml: 1 of 1 fits did not converge" in caplog.text


def test_rules_are_resolved_on_each_folds_own_spectrum(tmp_path):
    rows, label = load_digits(return_X_y=True)
    fold = (label > 2).astype(int)
    results = fitted(tmp_path, rows, label, fold, methods="pca,rp,lda,fa", dims="7,80%,kaiser", repeats=1)

    def counts(training):
        variances = PCA().fit(training).explained_variance_
        return [7, PCA(0.8).fit(training).n_components_, np.sum(variances > variances.mean())]

    for held_out in (0, 1):
        training = rows[fold != held_out]
        found = {name: [n for _, n in result.scored[0][held_out].used] for name, result in results.items()}
        assert found["pca"] == found["rp"] == counts(training)
        assert found["lda"] == np.minimum(counts(training), len(set(label[fold != held_out])) - 1).tolist()
        assert found["fa"] == counts(StandardScaler().fit_transform(training[:, training.std(axis=0) > 0]))


def test_the_model_of_all_rows_has_as_many_components_as_any_fold_used(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 10))
    rows[:100, 0] *= 100
    result = fitted(tmp_path, rows, fold=np.arange(200) // 100, methods="pca", dims="95%")["pca"]
    assert used(result) == [1]
    assert len(model(result.final[0])["components"]) == result.scored[0][0].used[0][1] > 8


def test_random_matrices_are_seeded_nested_and_two_thirds_zero(tmp_path):
    rows, fold = correlated(20, 600), dealt(20, 2)

    def matrices(name, **options):
        result = fitted(tmp_path / name, rows, fold=fold, methods="rp", repeats=2, **options)["rp"]
        return [model(space)["components"] for [space] in result.scored]

    first, second = matrices("a", dims=100)
    values, counts = np.unique(first, return_counts=True)
    assert values.tolist() == [-1, 0, 1]
    assert_allclose(counts / first.size, [1 / 6, 2 / 3, 1 / 6], atol=0.01)
    assert np.array_equal(matrices("b", dims=10)[1], second[:10])
    assert not np.array_equal(first, second)
    assert not np.array_equal(first, matrices("c", dims=100, seed=1)[0])


@pytest.mark.parametrize(("apart", "trusted"), [(1, True), (1e-2, True), (1e-5, False), (1e-8, False)])
def test_cross_products_stand_in_for_a_qr_only_where_they_keep_the_least_variance(tmp_path, apart, trusted):
    rows = np.random.default_rng(0).normal(size=(3000, 6))
    rows[:, 1], rows[:, 4] = rows[:, 0] + apart * rows[:, 1], 7
    draft = Draft.empty(6, np.arange(0))
    draft.add_rows(rows[:1000], np.zeros(1000))
    assert bool(draft.proven()) == trusted
    exact = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:5] ** 2 / 2999
    assert_allclose(final(tmp_path, rows, method="pca", dims=6)["explained_variance"], exact, rtol=1e-6)


@pytest.mark.parametrize("features", [6, 140])
@pytest.mark.parametrize("apart", [0, 30, 1e7])
def test_folds_that_lie_far_apart_keep_the_least_variance(tmp_path, features, apart):
    """Cross-products can be trusted in each fold but the third, and not always in several together."""
    rows, fold = np.random.default_rng(0).normal(size=(1500, features)), dealt(1500, 4)
    rows[fold == 2, 0] = rows[fold == 2, 1]
    rows += apart * fold[:, None]
    result = fitted(tmp_path, rows, fold=fold, methods="pca", dims=features)["pca"]
    for space in result.scored[0] + result.final:
        own = rows[fold != space.fold]
        exact = np.linalg.svd(own - own.mean(axis=0), compute_uv=False) ** 2 / (len(own) - 1)
        assert_allclose(model(space)["explained_variance"], exact, rtol=1e-6)


@pytest.mark.parametrize("spread", [0.3, 60, 3000])
def test_whole_numbers_among_floats_lose_nothing(tmp_path, spread):
    rows = np.rint(np.random.default_rng(0).normal(size=(3500, 7)) * spread * np.arange(1, 8) / 4 + 9000)
    rows[1500] += 0.5
    rows[:, 3] = 255
    assert_is_pca(final(tmp_path, rows, method="pca", dims=6), rows)
    ours, halved = (final(tmp_path / str(by), rows / by, method="lda", dims=2) for by in (1, 1024))
    assert_allclose(reduced(ours, rows), reduced(halved, rows / 1024), atol=1e-7)
