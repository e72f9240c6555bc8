import pytest

from dr_dask.core.reducers import shapes


@pytest.fixture
def iterating(monkeypatch):
    """The iterative solver takes over at sizes that are quick to test."""
    monkeypatch.setattr(shapes, "MOST_TALL_FEATURES", 64)
    monkeypatch.setattr(shapes, "LEAST_SUBSPACE", 10)
