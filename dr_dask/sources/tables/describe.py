"""Deciding how a table is to be read, from its first rows."""

from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources.tables import matching, names, roles
from dr_dask.sources.tables.files import open_table
from dr_dask.sources.tables.head import Head
from dr_dask.sources.tables.layout import BATCH_BYTES, TableLayout
from dr_dask.sources.tables.read import Converter
from dr_dask.sources.tables.transposed import open_upright
from dr_dask.store.location import Location


def describe_table(
    location: Location, job: Job, need_labels: bool, stored: TableLayout | None = None
) -> TableLayout:
    """The table's layout. With `stored`, its features are that layout's, found by name."""
    if stored:
        job = _as_stored(location, job, stored)
    with open_upright(location, job.transpose, job.ignore_columns, strict=not stored) as table:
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
            named=table.named,
            label_guessed=found.label_guessed,
            seek_row_numbers=not stored and names.key(job.id_column or "") != names.NO_COLUMN,
            transposed=job.transpose,
            ignored=job.ignore_columns,
            missing=job.missing,
            na_values=job.na_values,
            estimated_rows=head.estimated_rows,
            estimated_classes=0 if found.label is None else len(head.labels(found.label).counts),
            worker_bytes=BATCH_BYTES + table.held_bytes,
        )
        _try_out(head, layout)
    _tell(location, head, found, layout)
    return layout


def _as_stored(location: Location, job: Job, stored: TableLayout) -> Job:
    """The options that the stored table was read with, where the job gives no others."""
    return job.model_copy(
        update={
            "transpose": job.transpose or (stored.transposed and not _is_upright(location, stored)),
            "ignore_columns": job.ignore_columns or stored.ignored,
            "missing": job.missing if "missing" in job.model_fields_set else stored.missing,
            "na_values": job.na_values or stored.na_values,
        }
    )


def _is_upright(location: Location, stored: TableLayout) -> bool:
    with open_table(location) as table:
        return bool(names.find([column.name for column in table.columns], stored.feature_names[0]))


def _try_out(head: Head, layout: TableLayout) -> None:
    """Faults in the first rows are reported before any work starts."""
    converter = Converter(layout, head.table.separator)
    for batch in head.batches:
        for _ in converter.rows(batch):
            pass
    if head.complete:
        converter.finish()


def _tell(location: Location, head: Head, found: roles.Roles, layout: TableLayout) -> None:
    def title(position: int) -> str:
        return (
            repr(head.names[position])
            if head.table.named and head.names[position]
            else names.positional(position)
        )

    facts = [
        f"{len(layout.feature_names):,} features",
        "no label column" if found.label is None else f"the label is {title(found.label)}",
        "rows are numbered from 1" if found.id is None else f"the id is {title(found.id)}",
        *([] if found.group is None else [f"the group is {title(found.group)}"]),
        *head.table.notes,
    ]
    log.info("%s", printable(f"{location.name}: {'; '.join(facts)}"))
    if found.other_ids:
        left_out = ", ".join(map(title, found.other_ids))
        log.warning("%s", printable(f"{location.name}: left out as ids or labels, not features: {left_out}"))
