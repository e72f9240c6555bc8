import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dr_dask.core.neighbors import cells, estimates, framing, quantizers, sizes
from dr_dask.core.neighbors.index import Index, merge
from dr_dask.core.neighbors.mutual import Side, mutual
from dr_dask.core.neighbors.processor import target
from dr_dask.core.neighbors.projection import Projection
from tests import oracle
from tests.support import ROOT


def low_rank(random, rows, features):
    """Its spread lies in few directions but in every coordinate, as that of pixels does."""
    return random.normal(size=(rows, 6)) @ random.normal(size=(6, features)) + 0.05 * random.normal(
        size=(rows, features)
    )


KINDS = {
    "identical rows": lambda random, n, d: random.normal(size=(5, d))[random.integers(5, size=n)],
    "one grey level near white": lambda random, n, d: 255 - (random.random((n, d)) < 0.03).astype(np.uint8),
    "far from the origin": lambda random, n, d: low_rank(random, n, d) + 1e6,
    "float32 far from the origin": lambda random, n, d: (random.integers(64, size=(n, d)) / 8 + 1e6).astype(
        "f4"
    ),
    "white noise": lambda random, n, d: random.integers(256, size=(n, d), dtype=np.uint8),
    "pixels": lambda random, n, d: (128 + 12 * low_rank(random, n, d)).clip(0, 255).astype(np.uint8),
    "lattice": lambda random, n, d: random.integers(3, size=(n, d)).astype(float),
    "below float32's resolution": lambda random, n, d: (
        low_rank(random, 9, d)[random.integers(9, size=n)] + 1e-9 * random.normal(size=(n, d))
    ),
    "tiny": lambda random, n, d: 1e-60 * low_rank(random, n, d),
    "huge outliers": lambda random, n, d: low_rank(random, n, d) * 1e40 ** (random.random((n, 1)) < 0.02),
    "tight clusters": lambda random, n, d: (
        1e3 * random.normal(size=(3, d))[random.integers(3, size=n)] + random.normal(size=(n, d))
    ),
    "heavy tails": lambda random, n, d: random.standard_cauchy((n, d)) * random.lognormal(0, 3, d),
    "embeddings": lambda random, n, d: random.normal(size=(n, d)).astype("f4"),
    "clustered embeddings": lambda random, n, d: (
        (random.normal(size=(n, d)) + 0.6 * random.normal(size=(40, d))[random.integers(40, size=n)])
        * random.permutation(np.arange(1, d + 1) ** -0.25)
    ),
    "blank borders": lambda random, n, d: (random.integers(256, size=(n, d)) * (np.arange(d) > 11)).astype(
        "u1"
    ),
    "constant": lambda random, n, d: np.full((n, d), 7.0),
}


def assert_exact(found, asked, offered, dims, barred=None, some=slice(None)):
    for at, length in enumerate(dims):
        expected = oracle.nearest(asked[some, :length], offered[:, :length], barred, found.rows.shape[-1])
        np.testing.assert_array_equal(found.rows[at, some], expected)
        there = expected[:, 0] >= 0
        apart = asked[some][there, :length].astype(float) - offered[expected[there, 0], :length]
        np.testing.assert_allclose(
            found.distances[at, some][there, 0], np.hypot.reduce(abs(apart), 1), rtol=1e-12
        )


def check(kind, seed, queries, references, dims, pieces=1, neighbors=1, folds=3):
    random = np.random.default_rng(seed)
    asked, offered = np.split(KINDS[kind](random, queries + references, dims[-1]), [queries])
    own, other = random.integers(folds, size=queries), random.integers(folds, size=references)
    found, cuts = None, np.sort(random.integers(references + 1, size=pieces - 1))
    for piece in np.split(random.permutation(references), cuts):
        found = Index(offered[piece], dims, other[piece], piece).search(asked, neighbors, own, found)
    some = np.arange(queries)[:: 1 + queries // 15]
    assert_exact(found, asked, offered, dims, own[some, None] == other, some)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    queries=st.sampled_from([1, 2, 63, 65, 130]),
    references=st.sampled_from([500, 0, 1, 2, 64, 65]),
    dims=st.sets(st.integers(1, 70), min_size=1, max_size=5).map(sorted),
    pieces=st.integers(1, 6),
    neighbors=st.sampled_from([1, 1, 3, 70]),
    folds=st.integers(1, 10),
)
def test_equals_brute_force(kind, **case):
    check(kind, **case)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dims", "neighbors"),
    [([1, 5, 10, 25, 100], 2), ([200], 1), ([7, 40], 1000)],
    ids=["sweep", "turned", "many"],
)
def test_equals_brute_force_among_thousands(kind, dims, neighbors):
    check(kind, 1, 100, 2500, dims, neighbors=neighbors)


@pytest.mark.parametrize("kind", KINDS)
def test_the_filter_changes_no_bit_of_any_answer(kind):
    asked, offered = np.split(KINDS[kind](np.random.default_rng(2), 2400, 90), [200])
    for dims in ([2, 9, 30, 90], [90], [*range(1, 12), *range(15, 91, 5)]):
        filtered, scanned = (Index(offered, dims, queries=hint).search(asked, 5) for hint in (None, 1))
        np.testing.assert_array_equal(filtered, scanned)


@pytest.mark.parametrize("kind", ["embeddings", "pixels", "tight clusters"])
@pytest.mark.parametrize("doubt", [-30, -2, 0])
def test_guesses_that_are_too_small_change_no_bit(kind, doubt, monkeypatch):
    monkeypatch.setattr(quantizers, "DOUBT", doubt)
    asked, offered = np.split(KINDS[kind](np.random.default_rng(6), 2400, 90), [200])
    dims = [3, 10, 11, 12, 30, 35, 40, 90]
    filtered, scanned = (Index(offered, dims, queries=hint).search(asked, 5) for hint in (None, 1))
    np.testing.assert_array_equal(filtered, scanned)


@pytest.fixture
def as_if_many(monkeypatch):
    """Thousands of rows get the axes and the cells that tens of thousands would."""
    for name in ("PAIRS_PER_FIT", "PAIRS_PER_ROW", "PAIRS_PER_AXIS"):
        monkeypatch.setattr(framing, name, 0)
    monkeypatch.setattr(framing, "ROWS_FOR_CELLS", 500)
    monkeypatch.setattr(cells, "ROWS_PER_CELL", 100)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dims", [[140], [5, 10, 15, 20, 60, 70, 140]])
def test_leaves_in_cells_change_no_bit(kind, dims, as_if_many):
    asked, offered = np.split(KINDS[kind](np.random.default_rng(5), 2400, 140), [200])
    filtered, scanned = (Index(offered, dims, queries=hint).search(asked, 5) for hint in (None, 1))
    np.testing.assert_array_equal(filtered, scanned)
    if kind == "clustered embeddings":
        frame = framing.frame_for(offered, np.arange(2200), np.array(dims), 200)
        assert len(frame.centres) > 10 and (frame.axes is not None) == (dims == [140])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("sizes", "width", "k", "folds"),
    [([900], 150, 1, 3), ([2100, 333], 131, 10, 4), ([65, 1], 20, 70, 0), ([130], 3, 2, 0)],
)
def test_meeting_each_pair_once_changes_no_bit(kind, sizes, width, k, folds, as_if_many):
    random = np.random.default_rng(3)
    points, fold = KINDS[kind](random, sum(sizes), width), random.integers(folds or 1, size=sum(sizes))
    parts = np.split(random.permutation(sum(sizes)), sizes[:-1])
    sides = [Side(points[rows], fold[rows] if folds else None, rows) for rows in parts]
    for own, other, found in zip(sides, sides[::-1], mutual(sides, k), strict=True):
        scanned = Index(other.points, None, other.fold, other.rows, queries=1).search(own.points, k, own.fold)
        np.testing.assert_array_equal(found, scanned)


@pytest.mark.parametrize("kind", ["pixels", "far from the origin", "huge outliers", "tight clusters", "tiny"])
def test_sweeping_lengths_in_runs_changes_no_bit(kind, monkeypatch):
    monkeypatch.setattr(framing, "ROWS_PER_RUN", 100)
    points, dims = KINDS[kind](np.random.default_rng(4), 1500, 130), np.array([3, 17, 20, 40, 66, 90, 130])
    fold = np.arange(1500) % 3
    scanned = Index(points, dims, fold, queries=1).search(points[:200], 3, fold[:200])
    for queries in (points, points[:200]):
        found = Index(points, dims, fold, queries=len(queries)).search(queries, 3, fold[: len(queries)])
        np.testing.assert_array_equal(np.array(found)[:, :, :200], scanned)
    if kind == "pixels":
        assert framing.runs_of(points, np.arange(1500), dims, 200) == [slice(0, 2), slice(2, 4), slice(4, 7)]


@pytest.mark.parametrize("given", ["u1", "f4"])
def test_equals_brute_force_on_bytes_that_are_turned_in_whole_numbers(given):
    random = np.random.default_rng(0)
    offered = KINDS["pixels"](random, 2500, 300)
    offered[1000:1100] = offered[:100] ^ (random.random((100, 300)) < 0.004)
    assert framing.frame_for(offered, np.arange(2500), np.array([300]), 10**5).estimate
    asked = (offered[:100] ^ (random.random((100, 300)) < 0.004)).astype(given)
    assert_exact(Index(offered, queries=10**5).search(asked, 3), asked, offered, [300])


@pytest.mark.parametrize(("width", "decay"), [(100, 0.3), (380, 0.22)], ids=["in order", "the widest mixed"])
def test_equals_brute_force_on_all_principal_axes(width, decay, as_if_many):
    random = np.random.default_rng(0)
    rows = random.normal(size=(4100, width)) * random.permutation(np.arange(1, width + 1) ** -decay) + 1e3
    asked, offered = np.split(rows.astype("f4"), [100])
    axes = framing.frame_for(offered, np.arange(4000), np.array([width]), 10**6).axes
    spread = (offered @ axes.T).std(axis=0)
    assert len(axes) == width and (spread[0] < 1.4 * spread[40]) == (width > 100)
    assert_exact(Index(offered, queries=10**6).search(asked, 7), asked, offered, [width])


@pytest.mark.parametrize(
    ("kind", "shape", "dims", "projected"),
    [
        ("pixels", (9000, 700), None, False),
        ("pixels", (9000, 300), [5, 60], True),
        ("pixels", (9000, 300), list(range(5, 61, 5)), "too far off to estimate"),
        ("lattice", (90_000, 3), None, False),
        ("heavy tails", (30_000, 120), [5, 120], False),
    ],
)
@pytest.mark.parametrize("queries", [100, 2000])
def test_holds_no_more_than_the_plan_allows(kind, shape, dims, projected, queries, monkeypatch):
    monkeypatch.setattr(estimates, "SHARPNESS", 0)
    random = np.random.default_rng(0)
    rows = KINDS[kind](random, *shape)
    mean = rows[0] + (0.0 if projected is True else 1e9)
    project = Projection(mean, random.normal(size=(60, shape[1]))) if projected else None
    asked = project(rows[:queries]) if project else rows[:queries]
    Index(asked[:2])
    tracemalloc.start()
    Index(rows, dims, projection=project, queries=queries, estimating=queries < 999).search(asked, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    dims, projected = dims or [shape[1]], bool(projected)
    held = len(rows) * sizes.reference_bytes(shape[1], rows.dtype, dims, projected)
    passing = sizes.workspace_bytes(shape[1], dims, projected) + queries * sizes.query_bytes(dims, 5)
    assert peak <= held + passing


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e-77, 1e77, 1e200, 1e306])
@pytest.mark.parametrize("kind", ["embeddings", "lattice"])
def test_finds_the_same_neighbours_where_squares_underflow_or_overflow(kind, scale):
    scale = 2.0 ** round(np.log2(scale))
    asked, offered = np.split(KINDS[kind](np.random.default_rng(0), 640, 12).astype(float), [40])
    halves = [Index(offered[rows] * scale, [3, 12], rows=rows) for rows in np.split(np.arange(600), 2)]
    found = merge(*(half.search(asked * scale, 4) for half in halves))
    for at, length in enumerate([3, 12]):
        np.testing.assert_array_equal(
            found.rows[at], oracle.nearest(asked[:, :length], offered[:, :length], None, 4)
        )
    nearest = np.sqrt(np.sort(oracle.squared_distances(asked, offered))[:, :4])
    np.testing.assert_allclose(found.distances[-1], nearest * scale, rtol=1e-14)


def test_orders_distances_of_every_size_in_one_search():
    offered = 10.0 ** np.random.default_rng(0).permutation(np.arange(-320, 308, 4))[:, None]
    found = Index(offered).search(np.zeros((1, 1)), len(offered))
    np.testing.assert_array_equal(found.rows[0, 0], offered[:, 0].argsort())
    np.testing.assert_allclose(found.distances[0, 0], np.sort(offered[:, 0]), rtol=1e-14)


@pytest.mark.parametrize("held", ["u1", "i2", "f2", "f4", ">f8"])
@pytest.mark.parametrize("given", ["?", "u1", "i1", "i8", "f4", "f8"])
def test_takes_queries_of_any_type_and_order(held, given):
    random = np.random.default_rng(0)
    offered, asked = (
        (100 * random.random((300, 21))).astype(held),
        (100 * random.random((21, 9))).astype(given).T,
    )
    offered.flags.writeable = False
    assert_exact(Index(offered).search(asked, 3), asked, offered, [21])


def test_a_kept_index_answers_from_many_threads_and_after_pickling():
    asked, offered = np.split(KINDS["pixels"](np.random.default_rng(0), 3200, 80), [200])
    index = Index(offered)
    with ThreadPoolExecutor(4) as pool:
        singly = list(
            pool.map(lambda at: index.search(asked[[at]], 3 + at // 150).rows[0, 0, :3], range(200))
        )
    np.testing.assert_array_equal(singly, oracle.nearest(asked, offered, None, 3))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).search(asked, 3).rows[0], singly)


@pytest.mark.parametrize("grouped", [False, True])
def test_copies_of_a_row_are_met_once(grouped):
    """Meeting every pair would take many minutes."""
    random = np.random.default_rng(0)
    distinct, which = random.normal(size=(20, 6)), random.integers(20, size=100_000)
    fold = which % 5 if grouped else random.integers(5, size=len(which))
    found = Index(distinct[which], fold=fold).search(distinct[which], 2, fold)
    assert_exact(found, distinct[which], distinct[which], [6], fold[:20, None] == fold, slice(20))


@pytest.mark.parametrize("kind", ["pixels", "white noise", "one grey level near white", "blank borders"])
@pytest.mark.parametrize("components", ["dense", "scaled", "sparse", "far", "heavy"])
def test_projecting_only_likely_winners_changes_no_bit(kind, components, monkeypatch):
    monkeypatch.setattr(estimates, "SHARPNESS", 0)
    random = np.random.default_rng(0)
    rows, fold = KINDS[kind](random, 700, 301)[random.integers(700, size=1230)], random.integers(3, size=1230)
    weights = np.eye(41, 301) / 3 if components == "sparse" else random.normal(size=(41, 301))
    weights[:, ::7] *= 10.0 ** random.uniform(0, 4, 43) if components == "heavy" else 1
    scale = 10.0 ** random.uniform(-3, 3, 41) if components == "scaled" else None
    project = Projection(rows.mean(axis=0) + 1e9 * (components == "far"), weights, scale)
    asked, found = project(rows[:30]), None
    for piece in np.split(30 + random.permutation(1200), 3):
        index = Index(rows[piece], [1, 6, 40], fold[piece], piece, project, estimating=True)
        found = index.search(asked, 2, fold[:30], found)
    expected = Index(project(rows[30:]), [1, 6, 40], fold[30:], np.arange(30, 1230)).search(
        asked, 2, fold[:30]
    )
    np.testing.assert_array_equal(found, expected)
    apart = np.sqrt(np.square(project.estimate(rows, np.arange(1230)) - project(rows)).cumsum(axis=1))
    assert (apart <= project.estimate.error).all()


def test_an_estimate_keeps_its_bound_on_the_worst_rows():
    project = Projection(np.zeros(300), np.random.default_rng(0).normal(size=(20, 300)))
    probes = 255 * np.eye(301, 300, dtype=np.uint8)
    missed = project.estimate(probes, np.arange(301)) - project(probes)
    directions = [np.linalg.svd((missed[:-1] - missed[-1])[:, :n], False)[0][:, 0] for n in range(1, 21)]
    worst = 255 * (np.array(directions) > 0).astype(np.uint8)
    apart = np.sqrt(np.square(project.estimate(worst, np.arange(20)) - project(worst)).cumsum(axis=1))
    assert (project.estimate.error / 5 < apart.diagonal()).all()
    assert (apart <= project.estimate.error).all()


def test_standardized_pixels_are_estimated_as_well_as_plain_ones():
    """A pixel that is nearly always blank gets a thousand times the usual weight."""
    weights, rare = np.random.default_rng(0).normal(size=(20, 400)), np.arange(400) < 5
    plain, standardized = (Projection(np.zeros(400), one) for one in (weights, weights * 1000.0**rare))
    assert (standardized.estimate.error < 5 * plain.estimate.error).all()


def test_small_counts_are_too_close_to_estimate():
    random = np.random.default_rng(0)
    estimate = Projection(np.zeros(300), random.normal(size=(20, 300))).estimate
    assert estimate.tells_apart(KINDS["white noise"](random, 500, 300), np.array([5, 20]))
    assert not estimate.tells_apart(random.poisson(0.1, (500, 300)).astype(np.uint8), np.array([5, 20]))


def test_no_queries_get_no_answers():
    assert Index(np.random.default_rng(0).random((100, 4))).search(np.zeros((0, 4)), 2).rows.shape == (
        1,
        0,
        2,
    )


def test_refuses_what_a_kernel_would_read_past():
    rows = np.zeros((5, 4))
    for wrong in (
        lambda: Index(rows, [5]),
        lambda: Index(rows, [3, 2]),
        lambda: Index(rows, fold=np.arange(4)),
        lambda: Index(rows).search(rows[:, :3]),
        lambda: Index(rows).search(rows, 0),
        lambda: Index(rows).search(rows, 2, best=Index(rows).search(rows)),
        lambda: Projection(np.zeros(3), np.eye(3))(rows),
    ):
        with pytest.raises(ValueError):
            wrong()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_projected_row_has_the_same_bits_wherever_it_stands(dtype):
    random = np.random.default_rng(0)
    rows, (mean, components) = (
        random.integers(256, size=(301, 333)).astype(dtype),
        random.normal(size=(2, 37, 333)),
    )
    project, order = Projection(mean[0], components), random.permutation(301)[:127]
    np.testing.assert_allclose(project(rows), (rows - mean[0]) @ components.T, atol=1e-9)
    np.testing.assert_array_equal(project(rows, order), project(rows)[order])
    np.testing.assert_array_equal(Projection(mean[0], components[:5])(rows[7:8]), project(rows)[7:8, :5])
    scaled = pickle.loads(pickle.dumps(Projection(mean[0], components, mean[1, :37])))
    np.testing.assert_array_equal(scaled(rows), project(rows) / mean[1, :37])
    found = Index(rows, [4, 37], projection=scaled).search(scaled(rows[::9] + 1), 2)
    assert_exact(found, scaled(rows[::9] + 1), scaled(rows), [4, 37])


@pytest.mark.parametrize("weight", [1, -(2**15) + 1, 2**15, 2**16 + 1])
def test_bytes_times_whole_weights_are_exact(weight):
    random = np.random.default_rng(0)
    rows, weights = random.integers(256, size=(1100, 333), dtype=np.uint8), random.integers(-1, 2, (37, 333))
    rows[0], weights[0] = 255, np.abs(weights[0])
    weights[0, -1] = weight
    project = Projection(np.zeros(333), weights.astype(float))
    np.testing.assert_array_equal(project(rows), rows @ weights.T)
    np.testing.assert_array_equal(project(rows[::-2], np.arange(9), 5), (rows[::-2] @ weights.T)[:9, :5])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["generic", "haswell"])
def test_is_right_on_another_processor(name):
    """`generic` has 128-bit vectors, no product of bytes and no fused multiply-add.

    `haswell` gets the panels of whichever width this processor does not use. A feature that is switched on
    and then off sets the layout, and leaves the instructions out.
    """
    if name == "haswell" and not target().has("avx2"):
        pytest.skip("needs a processor with AVX2")
    layout = "" if target().has("avx512f") else ",+avx512f,-avx512f"
    features = f"+avx2{layout}" if name == "haswell" else ""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    lesser = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    done = subprocess.run(command, env=lesser, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
