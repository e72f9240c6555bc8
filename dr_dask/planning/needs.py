"""What fitting will need, by arithmetic on the data's shape: memory, tasks, operations and disk."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from dr_dask.core.reducers import reducer, shapes
from dr_dask.errors import InputError
from dr_dask.options.study import FitOptions
from dr_dask.planning.resources import Resources
from dr_dask.store.arrays import CHUNK_BYTES

READING_BYTES = 4 * CHUNK_BYTES
"""A chunk as stored, as decoded, and the rows picked from it."""
LEAST_TASK_FLOPS = 10**10
TYPICAL_PASSES = 6
TYPICAL_EVALUATIONS = 60


class Shaped(Protocol):
    """A source's Shape, or a stored Dataset."""

    @property
    def rows(self) -> int: ...
    @property
    def features(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def classes(self) -> int: ...


def fit_bytes(job: FitOptions, shape: Shaped) -> dict[str, int]:
    """The least memory in which one task can fit each of the job's methods."""
    return {method: _method_bytes(job, shape, method) if _reads(job, method) else 0 for method in job.methods}


def fit_peak(job: FitOptions, shape: Shaped, resources: Resources) -> int:
    """The most that a task will hold. Where there is room, one summarizes several folds at once."""
    peak, methods = max(fit_bytes(job, shape).values()), _readers(job)
    if not methods or _solver(shape) != "tall":
        return peak
    labelled = shapes.sums_classes(shape.classes, any(reducer(method).uses_labels for method in methods))
    fixed, each = _leaf_bytes(shape, job.fitted_folds, labelled)
    return max(peak, fixed + each * folds_per_task(shape, job.fitted_folds, labelled, resources))


def refuse_unfit(job: FitOptions, shape: Shaped, resources: Resources, methods: Iterable[str]) -> None:
    """Raises InputError for the first method that the workers cannot hold."""
    for method in methods:
        if _reads(job, method) and (need := _method_bytes(job, shape, method)) > resources.task_bytes:
            classes = f" and {shape.classes:,} classes" if reducer(method).uses_labels else ""
            raise InputError(
                f"Fitting {method} to {shape.features:,} features{classes} "
                f"{resources.shortfall(need)}. Raise --memory-limit, or use "
                f"{'fewer --dims, ' * (_solver(shape) == 'iterative')}a smaller --size or other --methods."
            )


def folds_per_task(shape: Shaped, folds: int, labelled: bool, resources: Resources) -> int:
    """How many folds' summaries one task builds, in equal batches. Each batch reads its rows again."""
    fixed, each = _leaf_bytes(shape, folds, labelled)
    leaves = shapes.summary_leaves(shape.rows, shape.features, folds)
    to_fit = -(-folds // max(1, (resources.task_bytes - fixed) // each))
    worth = min(resources.slots, shape.rows * shape.features**2 // LEAST_TASK_FLOPS)
    to_occupy = (worth + leaves // 8) // leaves  # A few tasks too many are better than half too few.
    return -(-folds // max(to_fit, to_occupy))


def fit_tasks(job: FitOptions, shape: Shaped) -> int:
    if not (methods := _readers(job)):
        return 0
    folds, models = job.fitted_folds, _models(job)
    if _solver(shape) == "tall":
        leaves = shapes.summary_leaves(shape.rows, shape.features, folds)
        merges = 1 + (leaves // shapes.FAN_IN if leaves > shapes.FAN_IN else 0)
        return leaves + folds * merges + models
    if _solver(shape) == "wide":
        return models
    passes = (shapes.iteration_leaves(shape.rows, basis) + 1 for basis in _bases(job, shape, methods))
    return models * (1 + (1 + TYPICAL_PASSES) * sum(passes))


def fit_flops(job: FitOptions, shape: Shaped) -> float:
    """In single-precision operations at the speed of a matrix product; slower kinds count for more."""
    if not (methods := _readers(job)):
        return 0.0
    rows, features, double = shape.rows, shape.features, 1 if shapes.is_8_bit(shape.dtype) else 2
    if _solver(shape) == "iterative":
        products = 4.0 * rows * features * sum(_bases(job, shape, methods)) * double
        return _models(job) * TYPICAL_PASSES * products
    side = min(rows, features)
    summary = rows * features**2 * double**1.5 * (_solver(shape) == "tall")
    spectrum = 7.0 * side**2 * features * (double**2 if _solver(shape) == "wide" else 1)
    sizes = sum({min(dim, side) for dim in job.dims_for(features) if isinstance(dim, int)})
    refitted = sum(not reducer(method).nested for method in methods)
    likelihood = TYPICAL_EVALUATIONS * 20.0 * side * features * sizes * refitted
    return summary + _models(job) * (spectrum * len(_spectra(methods)) + likelihood)


def fit_disk(job: FitOptions, shape: Shaped) -> int:
    """Models, summaries and scratch."""
    methods, row_bytes = _readers(job), 8 * shape.features
    components = sum(_components(job, shape, method) for method in methods if reducer(method).fit) * _models(
        job
    )
    drawn = sum(bool(reducer(method).draw) for method in job.methods)
    stored = row_bytes * (components + _most_dims(job, shape) * job.repeats * drawn)
    if not methods or _solver(shape) == "wide":
        return stored
    if _solver(shape) == "iterative":
        bases = _bases(job, shape, methods)
        leaves = shapes.iteration_leaves(shape.rows, max(bases))
        return stored + _working_bytes(shape) * shape.features * (
            _models(job) * sum(bases) + 4 * leaves * max(bases)
        )
    classes = shape.classes * shapes.sums_classes(
        shape.classes, any(reducer(method).uses_labels for method in methods)
    )
    summaries = (shapes.summary_leaves(shape.rows, shape.features, job.fitted_folds) + 1) * job.fitted_folds
    rows = summaries * shape.features // 2 + min(summaries * classes, shape.rows + job.fitted_folds * classes)
    return stored + rows * shape.features * _working_bytes(shape)


def _method_bytes(job: FitOptions, shape: Shaped, method: str) -> int:
    if _solver(shape) == "iterative":
        _refuse_partial_spectrum(shape, method)
        return _iteration_bytes(job, shape, method)
    side, precise = min(shape.rows, shape.features), not shapes.is_8_bit(shape.dtype)
    square, model = 8 * side * shape.features, _model_bytes(job, shape, method)
    by_svd = precise and side * shape.features <= shapes.SVD_ENTRIES
    if _solver(shape) == "wide":
        spectrum = 2 * square + 8 * side**2 * (6 if by_svd else 3)
        rows = side * shape.features * np.dtype(shape.dtype).itemsize
        sums = 8 * shape.features * shape.classes * reducer(method).uses_labels
        return READING_BYTES + rows + 2 * sums + max(spectrum, model)
    labelled = shapes.sums_classes(shape.classes, reducer(method).uses_labels)
    sums = 8 * shape.features * shape.classes * labelled
    merging = 3 * square + 2 * sums if precise else 2 * square + 5 * sums // 4
    spectrum = square * (8 if by_svd else 4 if precise else 3)
    fitting = READING_BYTES + square // 2 + sums + max(merging, spectrum, model)
    return max(fitting, sum(_leaf_bytes(shape, job.fitted_folds, labelled)))


def _model_bytes(job: FitOptions, shape: Shaped, method: str) -> int:
    """A whole spectrum, the work of making a model from it, and the model's copies as it is stored."""
    side, row_bytes = min(shape.rows, shape.features), 8 * shape.features
    spectrum = side * row_bytes + 2 * 8 * side**2
    if not reducer(method).fit:
        return spectrum
    if not reducer(method).nested:
        return 2 * spectrum + 8 * side**2 + row_bytes * (side + 64 + 4 * _most_dims(job, shape))
    between = 7 * 8 * side * min(side, shape.classes) * reducer(method).uses_labels
    return spectrum + max(between, between // 2 + 4 * row_bytes * _components(job, shape, method))


def _leaf_bytes(shape: Shaped, folds: int, labelled: bool) -> tuple[int, int]:
    """What a summarizing task holds in any case, and for each of its folds."""
    rows = shape.rows // shapes.summary_leaves(shape.rows, shape.features, folds) + 1
    block, triangle = min(rows, shapes.BLOCK_ROWS) * shape.features, 4 * shape.features**2
    sums = 8 * shape.features * min(shape.classes + 1, rows) * labelled
    working = max(3 * triangle + 24 * block, (triangle + sums) * _working_bytes(shape) // 4)
    return READING_BYTES + 24 * rows + working, triangle + sums + block * np.dtype(shape.dtype).itemsize


def _iteration_bytes(job: FitOptions, shape: Shaped, method: str) -> int:
    wanted = _subspace(job, shape, method)
    basis = shapes.basis_size(wanted) * shape.features * _working_bytes(shape)
    block = shapes.iteration_block(shape.features) * shape.features * 16
    sums = 8 * shape.features * shape.classes * reducer(method).uses_labels
    return READING_BYTES + max(3 * basis + block, 4 * basis, 4 * sums, sums + 4 * 8 * wanted * shape.features)


def _refuse_partial_spectrum(shape: Shaped, method: str) -> None:
    if reducer(method).needs_whole_spectrum:
        raise InputError(
            f"{method} needs all correlations of {shape.features:,} features over {shape.rows:,} rows, "
            f"{8 * shape.features * min(shape.rows, shape.features) / 1e9:.1f} GB a copy; its limit is "
            f"{shapes.MOST_TALL_FEATURES:,} features, or {shapes.MOST_WIDE_ENTRIES:,} values in all. "
            "Use fa in its place, or a smaller --size."
        )


def _solver(shape: Shaped) -> shapes.Solver:
    return shapes.solver_for(shape.rows, shape.features)


def _reads(job: FitOptions, method: str) -> bool:
    return reducer(method).reads_rows(job.dims or ())


def _readers(job: FitOptions) -> list[str]:
    return [method for method in job.methods if _reads(job, method)]


def _spectra(methods: Iterable[str]) -> set[bool]:
    return {reducer(method).standardized for method in methods}


def _models(job: FitOptions) -> int:
    return job.fitted_folds + (job.fitted_folds > 1)


def _working_bytes(shape: Shaped) -> int:
    return 4 if shapes.is_8_bit(shape.dtype) else 8


def _most_dims(job: FitOptions, shape: Shaped) -> int:
    return min(shapes.subspace(job.dims_for(shape.features), labelled=False), shape.features, shape.rows)


def _components(job: FitOptions, shape: Shaped, method: str) -> int:
    most = _most_dims(job, shape)
    if reducer(method).nested:
        return min(most, shape.classes) if reducer(method).uses_labels else most
    return sum({min(dim, most) if isinstance(dim, int) else most for dim in job.dims_for(shape.features)})


def _subspace(job: FitOptions, shape: Shaped, method: str) -> int:
    return min(shapes.subspace(job.dims_for(shape.features), reducer(method).uses_labels), shape.features)


def _bases(job: FitOptions, shape: Shaped, methods: list[str]) -> list[int]:
    """The size of each basis that one model iterates."""
    solves = {(reducer(method).standardized, _subspace(job, shape, method)) for method in methods}
    return [shapes.basis_size(wanted) for _, wanted in solves]
