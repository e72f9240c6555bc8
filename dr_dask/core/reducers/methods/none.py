"""No reduction: the baseline."""

from dr_dask.core.reducers.base import Reducer

REDUCER = Reducer("no reduction", "Every feature, as stored: the score to keep.", reduces=False)
