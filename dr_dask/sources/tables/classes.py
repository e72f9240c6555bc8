"""A row's class from its cells: one of them, or a 0/1 column for each class. A row has one class."""

import re
from collections.abc import Collection, Sequence
from itertools import compress, islice

from dr_dask.errors import InputError
from dr_dask.sources.tables.cells import as_label
from dr_dask.sources.tables.table import Batch, Column

FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}
MOST_COUNTED = 100_000
MOST_COMPARED = 500

_LIST = re.compile(r"\[.+(, ?|' ').+\]")


def labels_in(batch: Batch, at: int | None, one_hot: Sequence[int], columns: Sequence[Column]) -> list[str]:
    if not one_hot:
        return batch.values(at)
    names, labels = [as_label(columns[i].name) for i in one_hot], []
    for row, cells in enumerate(zip(*map(batch.text, one_hot), strict=True)):
        flags = [FLAGS.get(cell.lower()) for cell in cells]
        if None in flags or sum(map(bool, flags)) > 1:
            found = "a value other than 0 and 1" if None in flags else "several labels"
            raise InputError(
                f"{batch.where(row)} has {found} in the columns of classes, and a row has one class. "
                "Mend that row, or give one column with --label-column."
            )
        labels.append(next(compress(names, flags), ""))
    return labels


def is_list(label: str) -> bool:
    return _LIST.fullmatch(label) is not None


def several(cell: str) -> InputError:
    return InputError(
        f"the cell {cell[:60]!r} holds several labels, and a row has one class. "
        "Keep one label in each row, or give --label-column another column, or none."
    )


def with_several(labels: Collection[str]) -> str | None:
    """A label that joins others, as `cat|dog` does. `baseball bat` among hundreds of classes does not."""
    for label in labels:
        parts = [part.strip() for part in re.split("[|;]", label)]
        items = re.split(r",\s*" if "," in label or not label.replace(" ", "").isdecimal() else " ", label)
        joins = len(parts) > 1 and any(part in labels for part in parts)
        if is_list(label) or joins or (len(items) > 1 and all(item in labels for item in items)):
            return label
    words = {label: frozenset(re.split(r"[|;,\s]+", label)) for label in islice(labels, MOST_COMPARED)}
    longer = [label for label, own in words.items() if any(other < own for other in words.values())]
    joined = [label for label in longer if all(word in labels for word in words[label])]
    if joined and 10 * len(joined) >= len(words):
        return joined[0]
    return longer[0] if len(longer) > max(3, len(words) / 2) else None
