"""Give spaces their scaling, metric and precision. What these learn, they learn from training rows alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from dr_dask.array import project
from dr_dask.core.coding import QUANTIZED, Coding
from dr_dask.core.ranges import Ranges
from dr_dask.core.space import Saved, Space
from dr_dask.options.study import CodingOptions
from dr_dask.stages.checkpoints import Checkpoints
from dr_dask.stages.context import Context
from dr_dask.stages.fit import Models
from dr_dask.stages.folded import Folded
from dr_dask.store.receipts import Receipt, name_for


def scaled(
    ctx: Context, options: CodingOptions, rows: Folded, methods: Iterable[Models]
) -> dict[str, Models]:
    """With their scaling and metric, in float32. Scales differ by fold even where models do not."""
    cosine, quantizes = options.metric == "cosine", bool(set(options.precision) & set(QUANTIZED))
    by_fold = rows.fold is not None and (options.scaling != "none" or quantizes or rows.means is not None)

    def each_fold(space: Space) -> list[Space]:
        return (
            [replace(space, fold=n) for n in range(rows.folds)] if by_fold and space.fold is None else [space]
        )

    methods = [replace(one, scored=tuple(_flat(each_fold, own) for own in one.scored)) for one in methods]
    spaces = [space for one in methods for own in (*one.scored, one.final) for space in own]
    ranges: dict[Space, Ranges] = {}
    if options.scaling != "none" or (quantizes and not cosine):
        # Of every component, so that a stored model can be cut to any length later.
        used, plain = ((0, rows.dataset.features),), Coding()
        whole = [Space(used, space.model, space.fold, plain) for space in spaces]
        ranges = dict(zip(spaces, _ranges(ctx, rows, whole, ""), strict=True))

    def coded(space: Space) -> list[Space]:
        found, scale = ranges.get(space), None
        if found and options.scaling != "none":
            found = found.divided(scale := found.scale(options.scaling))
        return [_with(space, scale=scale, cosine=cosine, ranges=None if cosine else found)]

    return {
        one.method: replace(
            one,
            key=name_for(one.key, options.scaling, options.metric, rows.key if ranges else None),
            scored=tuple(_flat(coded, own) for own in one.scored),
            final=_flat(coded, one.final),
        )
        for one in methods
    }


def at_precision(
    ctx: Context, rows: Folded, lists: Sequence[Sequence[Space]], precision: str, key: str
) -> list[tuple[Space, ...]]:
    """Scaled spaces, cut so that the shorter points of each are prefixes of its longer ones."""
    cut = [_flat(_nested, spaces) for spaces in lists]
    unknown = [space for own in cut for space in own if space.coding.ranges is None]
    if precision in QUANTIZED and unknown:
        ranges = dict(zip(unknown, _ranges(ctx, rows, unknown, key), strict=True))
        cut = [tuple(_with(space, ranges=ranges[space]) for space in own) for own in cut]
    return [_flat(_nested, [_with(space, precision=precision) for space in own]) for own in cut]


def _with(space: Space, **changes: object) -> Space:
    return replace(space, coding=replace(space.coding, **changes))  # type: ignore[arg-type]


def _nested(space: Space) -> list[Space]:
    runs = space.coding.nested(space.lengths)
    return [replace(space, used=tuple(pair for pair in space.used if pair[1] in run)) for run in runs]


def _flat(change: Callable[[Space], list[Space]], spaces: Iterable[Space]) -> tuple[Space, ...]:
    return tuple(new for space in spaces for new in change(space))


def _ranges(ctx: Context, rows: Folded, spaces: list[Space], key: str) -> list[Ranges]:
    """Of each space's coordinates over its training rows. `key` changes with the spaces' codings."""
    shared: dict[tuple[Saved | None, int | None], list[Space]] = {}
    for space in spaces:
        shared.setdefault((space.model, None if rows.means is None else space.fold), []).append(space)
    tasks = [
        rows.ranges(ctx, name_for(key, model_key(model), [(one.fold, one.width) for one in own]), own)
        for (model, _), own in shared.items()
    ]
    found: dict[Space, Ranges] = {}
    for own, saved in zip(shared.values(), Checkpoints(ctx, ctx.out).settle("ranges", tasks), strict=True):
        found |= zip(own, project.ranges_of(own, saved), strict=True)
    return [found[space] for space in spaces]


def model_key(model: Saved | None) -> list[str] | None:
    """The same wherever the folder is moved."""
    return [model.location.parent.name, model.location.name] if isinstance(model, Receipt) else None
