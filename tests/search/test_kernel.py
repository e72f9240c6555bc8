import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dr_dask.core.neighbors.projection import Projection
from dr_dask.core.neighbors.search import MANY_QUERIES, Search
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
    "constant": lambda random, n, d: np.full((n, d), 7.0),
}


def check(kind, seed, queries, references, dims, pieces=1, neighbors=1, folds=3):
    random = np.random.default_rng(seed)
    asked, offered = np.split(KINDS[kind](random, queries + references, dims[-1]), [queries])
    own, other = random.integers(folds, size=queries), random.integers(folds, size=references)
    search = Search(asked, dims, own, neighbors)
    for piece in np.split(
        random.permutation(references), np.sort(random.integers(references + 1, size=pieces - 1))
    ):
        search.add(offered[piece], piece, other[piece])
    squared, rows = search.result()
    some = np.arange(queries)[:: 1 + queries // 100]
    for at, k in enumerate(dims):
        expected = oracle.nearest(asked[some, :k], offered[:, :k], own[some, None] == other, neighbors)
        np.testing.assert_array_equal(rows[at, some], expected)
        found = expected[:, 0] >= 0
        apart = asked[some][found, :k].astype(float) - offered[expected[found, 0], :k]
        np.testing.assert_allclose(squared[at, some][found, 0], np.square(apart).sum(axis=1), rtol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    queries=st.sampled_from([1, 2, 63, 65, 130]),
    references=st.sampled_from([0, 1, 2, 64, 65, 500]),
    dims=st.sets(st.integers(1, 70), min_size=1, max_size=5).map(sorted),
    pieces=st.integers(1, 6),
    neighbors=st.sampled_from([1, 1, 3, 70]),
    folds=st.integers(1, 10),
)
def test_equals_brute_force(kind, **case):
    check(kind, **case)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dims", [[5, 10, 25, 50, 100], [300]], ids=["sweep", "unreduced"])
def test_equals_brute_force_with_enough_queries_to_rotate(kind, dims):
    check(kind, 1, MANY_QUERIES + 10, 600, dims, pieces=2, neighbors=2)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_projected_row_has_the_same_bits_wherever_it_stands(dtype):
    random = np.random.default_rng(0)
    rows, mean, components = (
        random.integers(256, size=(301, 333)).astype(dtype),
        *random.normal(size=(2, 37, 333)),
    )
    project, order = Projection(mean[0], components), random.permutation(301)[:127]
    np.testing.assert_allclose(project(rows), (rows - mean[0]) @ components.T, atol=1e-9)
    np.testing.assert_array_equal(project(rows, order), project(rows)[order])
    np.testing.assert_array_equal(Projection(mean[0], components[:5])(rows[7:8]), project(rows)[7:8, :5])


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["haswell", "generic"])
def test_is_right_without_wide_vectors(processor, tmp_path):
    """`generic` has two-lane vectors and no fused multiply-add."""
    if platform.machine() != "x86_64" and processor != "generic":
        pytest.skip("an x86 processor")
    target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env=os.environ | target, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
