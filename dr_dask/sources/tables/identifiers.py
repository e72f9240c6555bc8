"""Columns that name or number the rows. In a file sorted by class, they would give the answer away."""

import numpy as np

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.tables import headings
from dr_dask.sources.tables.cells import Ids, matched, stem
from dr_dask.sources.tables.head import HEAD_ROWS, Head, has_fraction

FEW_SUSPECTS = 3
"""More columns than this that all count or rise are the data's nature, as in a table of ranks."""


def named(head: Head, free: list[int], job: Job, seek_label: bool) -> list[int]:
    """Columns that the file, their heading or their file names show to be ids."""
    # A last column called `subject` is the label of a table of faces.
    label = free[-1:] if seek_label and "label" not in head.meanings else []

    def is_id(position: int) -> bool:
        meaning = head.meanings[position]
        if meaning == "file" or head.has_images(position):
            return head.is_text(position) and head.is_distinct(position)
        as_label = position in label and "id" not in headings.key(head.names[position])
        sure = meaning == "id" or (meaning == "unit" and not as_label)
        fits = sure or (meaning in ("unit", "counter") and head.is_distinct(position))
        return fits and (head.is_text(position) or not has_fraction(head.counts(position)))

    free = [i for i in head.scalars(free) if i not in head.table.labels]
    return [i for i in free if i in head.table.index or (not headings.is_none(job.id_column) and is_id(i))]


def unnamed(head: Head, features: list[int], job: Job) -> list[int]:
    """A first column of names, and any column that counts the rows. Stops at one that only may."""
    plain = [i for i in head.scalars(features) if head.columns[i].values is None]
    if headings.is_none(job.id_column) or not plain:
        return []
    leads = plain[0] == features[0] and (plain[0] <= 1 or all(head.meanings[: plain[0]]))
    names = plain[:1] if leads and head.is_text(plain[0]) and head.is_distinct(plain[0]) else []
    plain = plain[len(names) :]
    if len(plain) < 2:
        return names
    values = head.numbers(plain)
    whole = (np.isfinite(values) & (values == np.floor(values))).all(axis=0)
    at = np.array(plain)[whole]
    counting, doubtful = _numbering(values[:, whole], at == 0, head, job.id_column is None)
    if (doubtful := doubtful & ~counting).any():
        raise InputError(
            f"{head.names[at[doubtful][0]]!r} looks like a row number or an id, which would give away the "
            "classes of a sorted table. Name it with --id-column or --ignore-columns; if it is a "
            "measurement, give --id-column none."
        )
    return names + at[counting].tolist()


def _numbering(
    values: np.ndarray, first: np.ndarray, head: Head, no_id: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of columns of whole numbers: those that count the rows in any order, and those that may be ids."""
    rows, steps = head.rows, np.diff(values, axis=0)
    ones = np.maximum((steps == 1).sum(axis=0), (steps == -1).sum(axis=0))
    distinct = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    span = np.ptp(values, axis=0) + 1
    if rows < 10:
        return first & (ones == rows - 1) & (rows > 3), np.zeros(len(first), bool)
    counting = (ones >= 0.8 * (rows - 1)) | ((distinct == rows) & (span == rows))
    rising = (np.abs(np.sign(steps).sum(axis=0)) == rows - 1) & (rows >= HEAD_ROWS)
    # The first rows of a shuffled count hold far fewer repeats than chance would give a measurement.
    shuffled = (
        (distinct == rows) & (rows**2 > 20 * span) & (span < 2 * head.estimated_rows) & (not head.complete)
    )
    alone = no_id and not head.table.named and rows >= 30 and not (distinct[1:] > rows / 2).any()
    codes = first & (distinct > 0.9 * rows) & alone
    return _few(counting), _few(rising) | _few(shuffled) | codes


def _few(chosen: np.ndarray) -> np.ndarray:
    return chosen & (chosen.sum() <= FEW_SUSPECTS)


def of_list(head: Head, free: list[int], ids: Ids | None) -> int | None:
    """A label file's id column: the one whose values match the ids, or else one that looks the part."""
    free = [i for i in head.scalars(free) if head.meanings[i] != "label" and i not in head.table.labels]
    if ids and (found := _matching(head, free, ids)) is not None:
        return found
    alone = len(head.names) == 1
    by_name = [i for meant in ("file", "id") for i in free if head.meanings[i] == meant and not alone]
    varied = [i for i in [*by_name, *free] if not alone and len(head.counts(i)) >= 0.8 * head.rows]
    paths = [i for i in [*by_name, *free] if head.has_images(i)]
    return next(iter([*paths, *varied, *(by_name if ids else ())]), None)


def _matching(head: Head, free: list[int], ids: Ids) -> int | None:
    cells = {i: head.counts(i) for i in free}
    has_names = any(head.has_images(i) or head.meanings[i] in ("file", "id") for i in free)
    most = max(map(len, cells.values()), default=0)

    def by_chance(position: int) -> bool:
        """A class or a row number can match images that are named by numbers."""
        if head.is_text(position) or head.meanings[position] in ("file", "id", "unit"):
            return False
        unnamed = (
            not head.table.named or not head.names[position] or head.names[position].startswith("Unnamed")
        )
        return 2 * len(cells[position]) <= most or (has_names and unnamed)

    free = [i for i in free if not by_chance(i)]
    known = matched((cell for i in free for cell in cells[i]), ids)
    hits = {i: len(known.intersection(map(stem, cells[i]))) for i in free}
    best = [i for i in free if hits[i] and (2 * hits[i] > max(hits.values()) or head.has_images(i))]
    for is_better in (
        head.has_images,
        head.is_text,
        lambda i: head.meanings[i] in ("file", "id", "unit"),
        lambda i: bool(head.names[i]),
        head.is_distinct,
    ):
        best = list(filter(is_better, best)) or best
    if len({tuple(map(stem, head.text(i))) for i in best}) > 1:
        raise head.unclear("the ids", "--id-column", best)
    return best[0] if best else None


def group(head: Head, ids: list[int], label: int | None, job: Job, needed: bool) -> int | None:
    """The id column whose values repeat, as a patient's do. Its rows must share a fold.

    Failing that it is a column of people, who may come again in a test set.
    """
    if job.group_column or job.group_pattern:
        return None
    # Where each class lies within one set, the sets are classes, and no fold could be scored.
    ids = [i for i in ids if i != label and (label is None or not head.decides(label, i))]
    repeated = [i for i in ids if max(head.counts(i).values(), default=0) > 1]
    units = [i for i in ids if head.meanings[i] == "unit"]
    unseen = [] if head.complete else [i for i in units if not headings.names_rows(head.names[i])]
    people = [i for i in units if headings.may_name_people(head.names[i]) and head.counts(i)]
    likely = [i for i in units if i in repeated or i in unseen]
    best = sorted(likely or repeated or people[:1], key=lambda i: len(head.counts(i)))
    if needed and not all(head.decides(i, best[0]) for i in best[1:]):
        raise head.unclear("the groups", "--group-column", best, ", or give it none")
    return best[0] if best else None
