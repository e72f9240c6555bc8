"""A small clean table, and reading one as ingest does."""

import csv
import io
from types import SimpleNamespace

import numpy as np
import pytest

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.labels.files import read_label_files
from dr_dask.sources.tables import describe_table, read_table
from dr_dask.store.location import Location

_random = np.random.default_rng(0)
HEADER = ["sample", "length", "width", "mass", "count", "class"]
IDS = [f"s{row}" for row in range(24)]
LABELS = [["café", "tea, green", "007"][row // 8] for row in range(24)]
VALUES = np.column_stack(
    [
        _random.normal(5, 2, 24).round(2),
        _random.normal(0, 1, 24).round(3),
        _random.uniform(900, 5000, 24).round(1),
        _random.integers(0, 3000, 24),
    ]
)
ROWS = [[id, *values, label] for id, values, label in zip(IDS, VALUES.tolist(), LABELS, strict=True)]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def save(path, rows):
    if path.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        book.save(path)
    else:
        path.write_bytes((rows if isinstance(rows, str) else as_text(rows)).encode())
    return path


def read(path, stored=None, need_labels=True, **options):
    job, location = Job(**options), Location.of(path)
    layout = describe_table(location, job, need_labels, stored)
    parts = list(read_table(location, layout, job))
    fields = ("ids", "labels", "groups", "splits", "dropped")
    lists = {name: [item for part in parts for item in getattr(part, name)] for name in fields}
    features = np.vstack([part.features for part in parts])
    return SimpleNamespace(layout=layout, names=layout.feature_names, features=features, **lists)


def labelled(path, ids=None, **options):
    """The records of a file that --labels names, for images with these ids."""
    return list(read_label_files(Job(labels=path, **options), ids and (lambda: ids)))


def refusal(path, **options):
    with pytest.raises(InputError) as raised:
        read(path, **options)
    return str(raised.value)


def assert_clean(found):
    np.testing.assert_array_equal(found.features, VALUES)
    assert (found.ids, found.labels) == (IDS, LABELS)
