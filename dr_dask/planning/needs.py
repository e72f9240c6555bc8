"""What fitting will need, by arithmetic on the data's shape: memory, tasks, operations and disk."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from dr_dask.core.reducers import UNLEARNED, reducer, shapes
from dr_dask.errors import InputError
from dr_dask.options.job import Job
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


def fit_bytes(job: Job, shape: Shaped) -> dict[str, int]:
    """The least memory in which one task can fit each of the job's methods."""
    return {method: _method_bytes(job, shape, method) if _reads(job, method) else 0 for method in job.methods}


def fit_peak(job: Job, shape: Shaped, resources: Resources) -> int:
    """The most that a task will hold. Where there is room, one summarizes several folds at once."""
    peak, methods = max(fit_bytes(job, shape).values()), _readers(job)
    if not methods or _solver(shape) != "tall":
        return peak
    labelled = shapes.sums_classes(shape.classes, any(map(_uses_labels, methods)))
    fixed, each = _leaf_bytes(shape, _folds(job), labelled)
    return max(peak, fixed + each * folds_per_task(shape, _folds(job), labelled, resources))


def refuse_unfit(job: Job, shape: Shaped, resources: Resources, methods: Iterable[str]) -> None:
    """Raises InputError for the first method that the workers cannot hold."""
    for method in methods:
        if _reads(job, method) and (need := _method_bytes(job, shape, method)) > resources.task_bytes:
            classes = f" and {shape.classes:,} classes" if _uses_labels(method) else ""
            raise InputError(
                f"Fitting {method} to {shape.features:,} features{classes} "
                f"{resources.shortfall(need)}. Raise --memory-limit, or use "
                f"{'fewer --dims, ' * (_solver(shape) == 'iterative')}a smaller --size or other --methods."
            )


def folds_per_task(shape: Shaped, folds: int, labelled: bool, resources: Resources) -> int:
    """How many folds' summaries one task builds, in equal batches. Each batch reads its rows again."""
    fixed, each = _leaf_bytes(shape, folds, labelled)
    leaves = len(shapes.summary_leaves(shape.rows, shape.features, folds))
    to_fit = -(-folds // max(1, (resources.task_bytes - fixed) // each))
    to_occupy = min(resources.slots, shape.rows * shape.features**2 // LEAST_TASK_FLOPS) // leaves
    return -(-folds // max(to_fit, to_occupy))


def fit_tasks(job: Job, shape: Shaped) -> int:
    if not (methods := _readers(job)):
        return 0
    folds, models = _folds(job), _models(job)
    if _solver(shape) == "tall":
        leaves = len(shapes.summary_leaves(shape.rows, shape.features, folds))
        merges = (leaves > 1) + (leaves // shapes.FAN_IN if leaves > shapes.FAN_IN else 0)
        return leaves + folds * merges + models
    if _solver(shape) == "wide":
        return models
    passes = (len(shapes.iteration_leaves(shape.rows, basis)) + 1 for basis in _bases(job, shape, methods))
    return models * (1 + (1 + TYPICAL_PASSES) * sum(passes))


def fit_flops(job: Job, shape: Shaped) -> float:
    """In single-precision operations at the speed of a matrix product; slower kinds count for more."""
    if not (methods := _readers(job)):
        return 0.0
    rows, features, double = shape.rows, shape.features, 1 if shapes.is_8_bit(shape.dtype) else 2
    if _solver(shape) == "iterative":
        products = 4.0 * rows * features * sum(_bases(job, shape, methods)) * double
        return _models(job) * TYPICAL_PASSES * products
    side = min(rows, features)
    summary = rows * features**2 * double**3 * (_solver(shape) == "tall")
    spectrum = 12.0 * side**2 * features * double**2
    sizes = sum({min(dim, side) for dim in job.dims_for(features) if isinstance(dim, int)})
    likelihood = TYPICAL_EVALUATIONS * 20.0 * side * features * sizes * ("fa-ml" in methods)
    return summary + _models(job) * (spectrum * len(_spectra(methods)) + likelihood)


def fit_disk(job: Job, shape: Shaped) -> int:
    """Models, summaries and scratch."""
    methods, row_bytes = _readers(job), 8 * shape.features
    components = sum(_components(job, shape, method) for method in methods if method != "rp") * _models(job)
    stored = row_bytes * (components + _most_dims(job, shape) * job.repeats * ("rp" in job.methods))
    if not methods or _solver(shape) == "wide":
        return stored
    if _solver(shape) == "iterative":
        bases = _bases(job, shape, methods)
        leaves = len(shapes.iteration_leaves(shape.rows, max(bases)))
        return stored + _working_bytes(shape) * shape.features * (
            _models(job) * sum(bases) + 4 * leaves * max(bases)
        )
    classes = shape.classes * shapes.sums_classes(shape.classes, any(map(_uses_labels, methods)))
    summaries = (len(shapes.summary_leaves(shape.rows, shape.features, _folds(job))) + 1) * _folds(job)
    rows = summaries * shape.features // 2 + min(summaries * classes, shape.rows + _folds(job) * classes)
    return stored + rows * shape.features * _working_bytes(shape)


def _method_bytes(job: Job, shape: Shaped, method: str) -> int:
    if _solver(shape) == "iterative":
        _refuse_partial_spectrum(shape, method)
        return _iteration_bytes(job, shape, method)
    side, precise = min(shape.rows, shape.features), not shapes.is_8_bit(shape.dtype)
    square, model = 8 * side * shape.features, _model_bytes(job, shape, method)
    by_svd = precise and side * shape.features <= shapes.SVD_ENTRIES
    if _solver(shape) == "wide":
        spectrum = 2 * square + 8 * side**2 * (6 if by_svd else 3)
        rows = side * shape.features * np.dtype(shape.dtype).itemsize
        sums = 8 * shape.features * shape.classes * _uses_labels(method)
        return READING_BYTES + rows + 2 * sums + max(spectrum, model)
    labelled = shapes.sums_classes(shape.classes, _uses_labels(method))
    sums = 8 * shape.features * shape.classes * labelled
    merging = 3 * square + 2 * sums if precise else 2 * square + 5 * sums // 4
    spectrum = square * (8 if by_svd else 4 if precise else 3)
    fitting = READING_BYTES + square // 2 + sums + max(merging, spectrum, model)
    return max(fitting, sum(_leaf_bytes(shape, _folds(job), labelled)))


def _model_bytes(job: Job, shape: Shaped, method: str) -> int:
    """A whole spectrum, the work of making a model from it, and the model's copies as it is stored."""
    side, row_bytes = min(shape.rows, shape.features), 8 * shape.features
    spectrum = side * row_bytes + 2 * 8 * side**2
    if method == "rp":
        return spectrum
    if not reducer(method).nested:
        return 2 * spectrum + 8 * side**2 + row_bytes * (side + 64 + 4 * _most_dims(job, shape))
    between = 7 * 8 * side * min(side, shape.classes) * _uses_labels(method)
    return spectrum + max(between, between // 2 + 4 * row_bytes * _components(job, shape, method))


def _leaf_bytes(shape: Shaped, folds: int, labelled: bool) -> tuple[int, int]:
    """What a summarizing task holds in any case, and for each of its folds."""
    rows = shapes.summary_leaves(shape.rows, shape.features, folds)[0][1] + 1
    block, triangle = min(rows, shapes.BLOCK_ROWS) * shape.features, 4 * shape.features**2
    sums = 8 * shape.features * min(shape.classes + 1, rows) * labelled
    working = max(3 * triangle + 24 * block, (triangle + sums) * _working_bytes(shape) // 4)
    return READING_BYTES + 24 * rows + working, triangle + sums + block * np.dtype(shape.dtype).itemsize


def _iteration_bytes(job: Job, shape: Shaped, method: str) -> int:
    wanted = _subspace(job, shape, method)
    basis = shapes.basis_size(wanted) * shape.features * _working_bytes(shape)
    block = shapes.iteration_block(shape.features) * shape.features * 16
    sums = 8 * shape.features * shape.classes * _uses_labels(method)
    return READING_BYTES + max(3 * basis + block, 4 * basis, 4 * sums, sums + 4 * 8 * wanted * shape.features)


def _refuse_partial_spectrum(shape: Shaped, method: str) -> None:
    if method != "rp" and reducer(method).needs_whole_spectrum:
        raise InputError(
            f"{method} needs all correlations of {shape.features:,} features over {shape.rows:,} rows, "
            f"{8 * shape.features * min(shape.rows, shape.features) / 1e9:.1f} GB a copy; its limit is "
            f"{shapes.MOST_TALL_FEATURES:,} features, or {shapes.MOST_WIDE_ENTRIES:,} values in all. "
            "Use fa in its place, or a smaller --size."
        )


def _solver(shape: Shaped) -> shapes.Solver:
    return shapes.solver_for(shape.rows, shape.features)


def _reads(job: Job, method: str) -> bool:
    return method not in UNLEARNED or (method == "rp" and any(isinstance(dim, str) for dim in job.dims or ()))


def _readers(job: Job) -> list[str]:
    return [method for method in job.methods if _reads(job, method)]


def _uses_labels(method: str) -> bool:
    return method != "rp" and reducer(method).uses_labels


def _standardized(method: str) -> bool:
    return method != "rp" and reducer(method).standardized


def _spectra(methods: Iterable[str]) -> set[bool]:
    return set(map(_standardized, methods))


def _folds(job: Job) -> int:
    return job.folds if job.fit == "per-fold" else 1


def _models(job: Job) -> int:
    return job.folds + 1 if job.fit == "per-fold" else 1


def _working_bytes(shape: Shaped) -> int:
    return 4 if shapes.is_8_bit(shape.dtype) else 8


def _most_dims(job: Job, shape: Shaped) -> int:
    return min(shapes.subspace(job.dims_for(shape.features), labelled=False), shape.features, shape.rows)


def _components(job: Job, shape: Shaped, method: str) -> int:
    most = _most_dims(job, shape)
    if reducer(method).nested:
        return min(most, shape.classes) if _uses_labels(method) else most
    return sum({min(dim, most) if isinstance(dim, int) else most for dim in job.dims_for(shape.features)})


def _subspace(job: Job, shape: Shaped, method: str) -> int:
    return min(shapes.subspace(job.dims_for(shape.features), _uses_labels(method)), shape.features)


def _bases(job: Job, shape: Shaped, methods: list[str]) -> list[int]:
    """The size of each basis that one model iterates."""
    solves = {(_standardized(method), _subspace(job, shape, method)) for method in methods}
    return [shapes.basis_size(wanted) for _, wanted in solves]
