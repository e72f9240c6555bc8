"""A collection of image files as a source: its catalog, and each file's label."""

import sqlite3
from dataclasses import replace
from itertools import repeat

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.progress import log, printable
from dr_dask.sources import names
from dr_dask.sources.files.catalog import Catalog
from dr_dask.sources.files.listing import Lister, glob_root
from dr_dask.sources.labels import assign, class_folders
from dr_dask.sources.labels.assign import Labels
from dr_dask.sources.labels.join import Files
from dr_dask.store.location import Location


class Collection:
    """`is_list` says that the source is a list of paths."""

    def __init__(
        self, source: Location, is_list: bool, job: Job, database: sqlite3.Connection, lister: Lister
    ) -> None:
        self._url, self._is_list, self._job, self._database = source.url, is_list, job, database
        try:
            self.catalog = Catalog(database, lister.listed(source, job) if is_list else lister.find(source))
        except PermissionError as error:
            raise InputError(
                f"Cannot list {error.filename}: {error.strerror}. Mend its permissions."
            ) from None
        self._files = Files("" if is_list else glob_root(source).url, self.catalog.ids)
        self.skipped = lister.skipped
        lister.warn()
        self.listings = lister.listings

    def labels(self, needed: bool) -> Labels:
        """From the options; else from the list; else from .cls files or the folders."""
        job, unlabelled = self._job, zip(self.catalog.ids(), repeat(""), repeat(""))
        if job.labels or job.label_pattern:
            self._refuse_columns(unless=bool(job.labels))
            records = assign.read_records(job, job.labels) if job.labels else None
            return assign.label_rows(unlabelled, job, self._database, records, files=self._files)
        self._refuse_columns(unless=self._is_list)
        if self._is_list:
            listed = assign.label_rows(unlabelled, job, self._database, assign.read_records(job, [self._url]))
            return listed if listed.classes else replace(self._own(needed), group=listed.group)
        own = self._own(needed)
        if not job.group_pattern:
            return own
        return assign.label_rows(zip(self.catalog.ids(), own.texts(), repeat("")), job, self._database, None)

    def _refuse_columns(self, unless: bool) -> None:
        if not unless and (self._job.group_column or (self._job.label_column or "none").lower() != "none"):
            raise InputError("--label-column and --group-column name columns of a label file. Give --labels.")

    def _own(self, needed: bool) -> Labels:
        catalog = self.catalog
        if catalog.has_labels:
            return Labels.of(zip(catalog.own_labels(), repeat("")))
        # An archive usually wraps the collection in one folder, which is no class.
        skip = len(catalog.shared_folder()) if names.is_archive(self._url) else 0
        folders = Labels.of((id[skip:].rpartition("/")[0], "") for id in catalog.ids())
        try:
            classes = class_folders.classes_of(folders.classes)
        except InputError as error:
            if needed:
                raise
            log.info("labels: none are taken from the folders. %s", printable(str(error)))
            return Labels.absent(catalog.rows)
        return folders.renamed(classes)
