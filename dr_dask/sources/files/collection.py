"""A collection of image files as a source: its catalog, and each file's label."""

import sqlite3
from collections.abc import Iterator
from itertools import repeat

from dr_dask.errors import InputError
from dr_dask.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources import names
from dr_dask.sources.files.catalog import Catalog
from dr_dask.sources.files.listing import Lister
from dr_dask.sources.labels import assign, class_folders
from dr_dask.sources.labels.assign import Labels
from dr_dask.store.location import Location


class Collection:
    """`is_list` says that the source is a list of paths."""

    def __init__(
        self, source: Location, is_list: bool, job: Job, database: sqlite3.Connection, lister: Lister
    ) -> None:
        self._source, self._is_list, self._job, self._database = source, is_list, job, database
        try:
            self.catalog = Catalog(database, lister.listed(source, job) if is_list else lister.find(source))
        except PermissionError as error:
            raise InputError(
                f"Cannot list {error.filename}: {error.strerror}. Mend its permissions."
            ) from None
        self.skipped = lister.skipped
        self.listings = lister.listings

    def labels(self, needed: bool) -> Labels:
        job, records = self._job, None
        if job.labels:
            records = assign.read_records(job, job.labels)
        elif self._is_list and not job.label_pattern:
            records = assign.read_records(job, [self._source.url])
        elif job.group_column or (job.label_column or "none").lower() != "none":
            raise InputError("--label-column and --group-column name columns of a label file. Give --labels.")
        labels = assign.label_rows(
            self._own(needed and not records, not records), job, self._database, records
        )
        if self._is_list and not job.labels and not job.label_pattern and not labels.classes:
            by_folder = Labels.of((label, "") for _, label, _ in self._own(needed, True))
            return Labels(by_folder.label, by_folder.classes, labels.group)
        return labels

    def _own(self, needed: bool, wanted: bool) -> Iterator[tuple[str, str, str]]:
        """(id, label, no group), from .cls files if there are any, else from the folders."""
        catalog = self.catalog
        if not wanted or self._job.label_pattern:
            return zip(catalog.ids(), repeat(""), repeat(""))
        if catalog.has_labels:
            return ((id, label, "") for id, label in catalog.own_labels())
        # An archive usually wraps the collection in one folder, which is no class.
        skip = len(catalog.shared_folder()) if names.is_archive(self._source.name) else 0
        folders = {class_folders.folder_of(id[skip:]) for id in catalog.ids()}
        try:
            classes = class_folders.classes_of(folders)
        except InputError as error:
            if needed:
                raise
            log.info("labels: none are taken from the folders. %s", printable(str(error)))
            classes = {}
        return ((id, classes.get(class_folders.folder_of(id[skip:]), ""), "") for id in catalog.ids())
