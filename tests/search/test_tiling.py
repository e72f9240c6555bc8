import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dr_dask.core.coding import Coding
from dr_dask.core.space import Held, Space
from dr_dask.planning import tiling


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    rows=st.integers(2, 10**9),
    share=st.floats(1e-4, 1),
    features=st.integers(1, 50_000),
    dims=st.sets(st.integers(1, 300), min_size=1, max_size=20),
    per_fold=st.booleans(),
    scaled=st.booleans(),
    task_bytes=st.integers(10**8, 10**11),
    slots=st.integers(1, 1000),
)
def test_no_task_outgrows_its_memory(rows, share, features, dims, per_fold, scaled, task_bytes, slots):
    problem = tiling.Problem("pca", rows, features, "uint8", [max(1, int(rows * share / 10))] * 10)
    used = tuple(enumerate(min(features, length) for length in dims))
    coding, shared = Coding(scale=np.ones(1) if scaled else None), Held({})
    folds = range(10) if per_fold or scaled else [None]
    spaces = [Space(used, Held({}) if per_fold else shared, fold, coding) for fold in folds]
    batches = tiling.batches(problem, spaces, task_bytes)
    assume(all(tiling.least_bytes(problem, batch) <= task_bytes for batch in batches))
    seconds = tiling.task_seconds(sum(tiling.batch_seconds(problem, batch) for batch in batches), slots)
    assert [space for batch in batches for space in batch] == spaces
    for batch in batches:
        assert tiling.cut(problem, batch, task_bytes, seconds).task_bytes <= task_bytes
