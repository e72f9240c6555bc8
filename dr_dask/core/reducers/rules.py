"""Rules that choose a number of dimensions from a spectrum."""

import numpy as np

from dr_dask.core.reducers.base import Columns, Spectrum
from dr_dask.errors import InputError

ROUNDING = 1e-12


def resolve(rule: str, columns: Columns, spectrum: Spectrum, standardized: bool) -> int:
    """The components that `kaiser` or a share such as `95%` keeps: at least one."""
    squares = columns.rows * (columns.deviation * columns.weights(standardized)) ** 2
    if rule == "kaiser":
        # A constant feature has a variance, but no correlations.
        eigenvalues = max(1, np.count_nonzero(squares)) if standardized else len(squares)
        count = int(np.sum(spectrum.values > squares.sum() / eigenvalues * (1 + ROUNDING)))
        settled = count < len(spectrum.values)
    else:
        share = float(rule.removesuffix("%")) / 100
        short = np.cumsum(spectrum.values) < share * squares.sum() * (1 - ROUNDING)
        count = 1 + int(short.sum()) if share < 1 else len(short) + 1
        settled = count <= len(spectrum.values)
    if not settled and not spectrum.complete:
        raise InputError(
            f"--dims {rule} needs more than the {len(spectrum.values)} leading components that were computed "
            "for data of this size. Add a larger number to --dims, or use a smaller --size."
        )
    return max(1, min(count, len(spectrum.values)))
