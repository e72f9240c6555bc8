"""Telling a list of images from a table of features that has file names as its ids."""

import os
import re
from dataclasses import replace

from dr_dask.options.job import Job
from dr_dask.sources.tables import classes, content, headings
from dr_dask.sources.tables.cells import IMAGE_SUFFIX
from dr_dask.sources.tables.head import Head, has_fraction
from dr_dask.sources.tables.opening import hints_of, open_rows
from dr_dask.store.location import Location

MOST_DETAILS = 8
"""Columns of whole numbers that a list of images may have and not be a table."""


def is_path_list(location: Location, job: Job) -> bool:
    if job.transpose or job.feature_column or not (content.is_file(location) and content.is_table(location)):
        return False
    if not job.image_column and not _may_name_images(location):
        return False
    with open_rows(location, replace(hints_of(job), ragged=True)) as table:
        head = Head(table, cells=0)
        if job.image_column:
            return headings.one(head.names, job.image_column, "--image-column") not in table.nested
        every = range(len(head.names))
        unread = (i for i in table.nested if headings.is_vector(head.names[i]))
        return (
            not any(map(head.is_embedding, every))
            and next(unread, None) is None
            and _lists_images(head, location)
        )


def _may_name_images(location: Location) -> bool:
    """A glance, which spares a wide table of numbers from being parsed twice."""
    with content.naming(location), content.open_content(location) as file:
        return file.suffix not in content.TEXT or bool(
            re.search(IMAGE_SUFFIX.encode(), file.stream.read(2**18), re.I)
        )


def _lists_images(head: Head, location: Location) -> bool:
    columns = [i for i in range(len(head.names)) if head.meanings[i] in ("", "detail")]
    paths = next(filter(head.has_images, head.scalars(range(len(head.names)))), None)
    if paths is None:
        return False
    numeric = [i for i in head.scalars(columns) if head.counts(i) and not head.is_text(i)]
    if len(numeric) <= 1:
        return True
    first = head.text(paths)[0]
    if not (
        Location.of(first) if os.path.isabs(first) or "://" in first else location.parent / first
    ).exists():
        return False
    # Columns of flags are attributes to choose a label from, unless there is one.
    flags = set() if "label" in head.meanings else {"-1", *classes.FLAGS}
    measured = [i for i in numeric if not head.meanings[i] and not flags.issuperset(head.counts(i))]
    return len(measured) <= MOST_DETAILS and not any(has_fraction(head.counts(i)) for i in measured[1:])
