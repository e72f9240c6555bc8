"""Deciding how a table is to be read, from its first rows."""

from dataclasses import replace

from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources.tables import headings, matching, roles
from dr_dask.sources.tables.head import Head
from dr_dask.sources.tables.layout import TableLayout
from dr_dask.sources.tables.opening import hints_of, open_rows
from dr_dask.sources.tables.read import Converter
from dr_dask.store.location import Location

BATCH_BYTES = 40_000_000
"""Two batches of cells as Python strings, and their numbers."""


def describe_table(
    location: Location, job: Job, need_labels: bool, stored: TableLayout | None = None
) -> TableLayout:
    """The table's layout. With `stored`, its features are that layout's, found by name."""
    if stored:
        job = _as_stored(location, job, stored)
    with open_rows(location, hints_of(job), job.ignore_columns, strict=not stored) as table:
        head = Head(table, job.na_values)
        if stored:
            found, columns = matching.match(head, job, stored)
        else:
            found, columns = roles.choose(head, job, need_labels), table.columns
        layout = TableLayout(
            columns=tuple(columns),
            features=tuple(found.features),
            label_at=found.label,
            id_at=found.id,
            group_at=found.group,
            one_hot=tuple(found.one_hot),
            split_at=found.split,
            named=table.named,
            label_guessed=found.label_guessed,
            transposed=job.transpose,
            ignored=job.ignore_columns,
            missing=job.missing,
            na_values=job.na_values,
            estimated_rows=head.estimated_rows,
            estimated_classes=len(found.one_hot) if found.label is None else len(head.counts(found.label)),
            worker_bytes=BATCH_BYTES + table.held_bytes,
        )
        # Faults in the first rows are reported before any work starts.
        converter = Converter(layout, job, table.separator)
        for batch in head.batches if head.complete else head.batches[:1]:
            for _ in converter.rows(batch):
                pass
        if head.complete:
            converter.finish()
    _tell(location, head, found, converter.width)
    return replace(layout, decimal="".join(sorted(converter.reader.marks)))


def _as_stored(location: Location, job: Job, stored: TableLayout) -> Job:
    """The options that the stored table was read with, where the job gives no others."""
    return job.model_copy(
        update={
            "transpose": job.transpose or (stored.transposed and not _is_upright(location, job, stored)),
            "ignore_columns": job.ignore_columns or stored.ignored,
            "missing": job.missing if "missing" in job.model_fields_set else stored.missing,
            "na_values": job.na_values or stored.na_values,
        }
    )


def _is_upright(location: Location, job: Job, stored: TableLayout) -> bool:
    with open_rows(location, replace(hints_of(job), header=True)) as table:
        return headings.key(stored.feature_names[0]) in (
            headings.key(column.name) for column in table.columns
        )


def _tell(location: Location, head: Head, found: roles.Roles, features: int) -> None:
    facts = [f"{features:,} features", *found.facts(head), *head.table.notes]
    log.info("%s", printable(f"{location.name}: {'; '.join(facts)}"))
    if found.left_out:
        left_out = headings.listed([head.names[i] or headings.positional(i) for i in found.left_out])
        log.warning("%s", printable(f"{location.name}: left out, as they are no features: {left_out}"))
