"""A row's class from its cells: one of them, or a 0/1 column for each class. A row has one class."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress

from dr_dask.errors import InputError
from dr_dask.sources.tables import headings
from dr_dask.sources.tables.cells import as_label
from dr_dask.sources.tables.table import Batch, Column

FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}
MOST_COUNTED = 100_000
MOST_COMPARED = 500

_LIST = re.compile(r"\[.+(, ?|' ').+\]")
_WORD = re.compile(r"(?:(?:very|not?|non|strongly|slightly|somewhat) )*[^|;,\s]+", re.I)
_TAGS = ("tags", "keywords", "attributes", "genres")
_PLURALS = ("labels", "classes", "categories", "findings")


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


def require_one_each(labels: Collection[str], heading: str, remedy: str = "") -> None:
    """`labels` are the different cells of the column with this heading."""
    cells = dict.fromkeys(sorted(filter(None, labels)))
    if cell := _joining(cells) or _tagged(list(cells)[:MOST_COMPARED], headings.key(heading)):
        raise InputError(
            f"the cell {cell[:60]!r} holds several labels, and a row has one class. Keep one label in each "
            f"row{remedy}, or give another --label-column. --similar-labels keep makes each cell a class."
        )


def _joining(labels: Collection[str]) -> str | None:
    """A list, or a label that joins others, as `cat|dog` does."""
    for label in labels:
        parts = [part.strip() for part in re.split("[|;]", label)]
        items = re.split(r",\s*" if "," in label or not label.replace(" ", "").isdecimal() else " ", label)
        joins = len(parts) > 1 and any(part in labels for part in parts)
        if _LIST.fullmatch(label) or joins or (len(items) > 1 and all(item in labels for item in items)):
            return label
    return None


def _tagged(labels: list[str], heading: str) -> str | None:
    """A label whose words are tags, which recombine. `baseball bat` among hundreds of classes is none."""
    words = {label: frozenset(_WORD.findall(label)) for label in labels}
    uses = Counter(word for own in words.values() for word in own)
    sharing = [label for label, own in words.items() if len(own) > 1 and any(uses[word] > 1 for word in own)]
    longer = [label for label in sharing if any(other and other < words[label] for other in words.values())]
    joined = [label for label in longer if all(uses[word] > 1 for word in words[label])]
    # Names are seldom written with both underscores and spaces.
    spaced = [label for label in sharing if "_" in label and " " in label and "(" not in label]
    if heading in _TAGS and sharing:
        return (longer or sharing)[0]
    if longer and (heading in _PLURALS or len(longer) > max(3, len(words) / 2)):
        return longer[0]
    return next((some[0] for some in (joined, spaced) if some and 10 * len(some) >= len(words)), None)
