"""Each image's label, group and split: from the options, the files beside it, or its folder."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from urllib.parse import unquote

import numpy as np

from dr_dask.errors import InputError
from dr_dask.progress import log, printable
from dr_dask.sources import hashes, names
from dr_dask.sources.files.catalog import Catalog
from dr_dask.sources.files.lister import Lister
from dr_dask.sources.labels import assign, class_folders, shards
from dr_dask.sources.labels.assign import NO_LABEL, Labels
from dr_dask.sources.labels.join import Files
from dr_dask.sources.records import LabelRecord
from dr_dask.sources.request import Request
from dr_dask.sources.walking import glob_root

_PARTITION = re.compile(r"(?:^|/)(?:label|class)=([^/]+)/")
"""Partitioning a table by its label moves that column into the folders' names."""


class ImageLabels:
    def __init__(self, request: Request, catalog: Catalog, lister: Lister, is_list: bool) -> None:
        self._request, self._job, self._catalog, self._lister = request, request.job, catalog, lister
        self._source, self._root, self._is_list = lister.source, glob_root(lister.source), is_list

    def labels(self) -> Labels:
        """From the options; else from the list, or the files beside the images; else from the folders."""
        from dr_dask.sources.labels.files import read_label_files, read_labels

        job, ids, needed = self._job, self._catalog.ids, self._request.need_labels
        if job.labels:
            labels = self._joined(read_label_files(job, ids, needed))
        elif job.label_pattern:
            labels = self._patterned(self._noted)
        elif self._is_list:
            labels = self._joined(read_labels(self._source, job, None, False))
            if not labels.classes:
                labels = replace(self._of_folders(), group=labels.group, splits=labels.splits)
        else:
            labels = self._patterned(self._own())
        labels = replace(labels, splits=labels.splits or self._splits())
        return self._with_other_splits(labels) if job.labels and labels.splits else labels

    def fold_hashes(self, labels: Labels) -> np.ndarray | None:
        """Folds follow the ids. So that they do not follow the packaging, an image that brings its own label
        counts under the path that it would have in class folders, provided that those paths differ.
        """
        if self._job.labels or self._job.label_pattern or self._is_list or not self._noted.classes:
            return None
        folders = self.folder_classes()
        several = labels.splits and len(labels.splits.classes) > 1
        splits = labels.splits.texts() if labels.splits and several else repeat("")
        classes = (folders if len(folders.classes) > 1 else labels).texts()
        files = (id.rpartition("/")[2] for id in self._catalog.ids())
        hashed = hashes.of_texts(
            "/".join(filter(None, at)) for at in zip(splits, classes, files, strict=False)
        )
        return hashed if len(np.unique(hashed)) == len(hashed) else None

    def _joined(self, records: Iterable[LabelRecord]) -> Labels:
        rows = zip(self._catalog.ids(), repeat(""), repeat(""))
        files = Files("" if self._is_list else self._root.url, self._catalog.ids)
        return assign.label_rows(rows, self._job, self._request.database, records, files=files)

    def _patterned(self, own: Labels) -> Labels:
        job = self._job
        if assign.is_given(job.group_column) and (self._lister.notes.doubt or not own.group.any()):
            self._refuse_column("--group-column")
        if not (job.label_pattern or job.group_pattern):
            return own
        groups = (str(group) if group else "" for group in own.group)
        rows = zip(self._catalog.ids(), own.texts(), groups, strict=True)
        return assign.label_rows(rows, job, self._request.database, None)

    def _refuse_column(self, flag: str) -> None:
        missing = (
            f"{flag} names a column of a label file, or a field that comes with the images. Give --labels."
        )
        raise InputError(self._lister.notes.doubt or missing)

    @cached_property
    def _noted(self) -> Labels:
        """What the files beside the images say. A .cls file counts before a field that was not asked for."""
        if not self._catalog.annotate(self._lister.notes):
            return Labels.absent(self._catalog.rows)
        return Labels.of(self._catalog.notes("cls" if self._takes_cls() else "label", "grouping"))

    def _takes_cls(self) -> bool:
        return self._job.label_column in (None, "cls") and self._catalog.has("cls")

    def _own(self) -> Labels:
        noted, column, doubt = self._noted, self._job.label_column, self._lister.notes.doubt
        if column and not assign.is_given(column):
            return replace(Labels.absent(self._catalog.rows), group=noted.group)
        if column and not self._takes_cls() and (doubt or not noted.classes):
            self._refuse_column("--label-column")
        if self._lister.tables and not noted.classes:
            found = {at: _PARTITION.search(at) for at in self._folders.classes}
            classes = {at: unquote(match[1]) if match else "" for at, match in found.items()}
            return replace(self._folders.renamed(classes), group=noted.group)
        if column or self._takes_cls() or self._lister.tables:
            return noted
        folders = self.folder_classes() if noted.classes or doubt else self._of_folders()
        if len(folders.classes) < 2 and doubt and not self._request.stored:
            raise InputError(doubt)
        if len(folders.classes) < 2 and noted.classes and not doubt:
            return noted
        if noted.classes and not doubt and not _are_alike(folders, noted):
            raise InputError(
                f"The folders give classes such as {names.examples(folders.classes)}, and the files beside "
                f"the images others, such as {names.examples(noted.classes)}. Give --label-column their "
                "field, or take the folders with --label-pattern '([^/]+)/[^/]+$'."
            )
        return replace(folders, group=noted.group)

    @cached_property
    def _folders(self) -> Labels:
        # An archive usually wraps the collection in one folder, which is no class.
        skip = len(self._catalog.shared_folder()) if names.is_archive(self._source.url) else 0
        return Labels.of((id[skip:].rpartition("/")[0], "") for id in self._catalog.ids())

    def _shards(self) -> set[str]:
        companions = self._catalog.annotate(self._lister.notes) or bool(self._lister.notes.doubt)
        return shards.shards_among(self._folders.classes, self._has_index, companions)

    def _has_index(self, folder: str) -> bool:
        stem = names.without_archive_suffix(folder)
        return any((self._root / f"{stem}{end}").exists() for end in ("_stats.json", ".parquet"))

    def _of_folders(self) -> Labels:
        """Where folders can be read two ways, a command that needs no labels goes on without."""
        if not self._request.stored:
            self._shards()
        try:
            return self._named_folders()
        except InputError as error:
            if self._request.need_labels:
                raise
            log.warning("labels: none are taken from the folders. %s", printable(str(error)))
            return Labels.absent(self._catalog.rows)

    def _named_folders(self) -> Labels:
        places = class_folders.places_of(self._folders.classes, self._shards())
        return self._folders.renamed(class_folders.classes_of(places))

    def folder_classes(self) -> Labels:
        """Of the folders, where these are only one of the places to look."""
        with suppress(InputError):
            if not self._lister.tables:
                return self._named_folders()
        return Labels.absent(self._catalog.rows)

    def _splits(self) -> Labels | None:
        if self._catalog.annotate(self._lister.notes) and self._catalog.has("split"):
            return Labels.of((names.split_name(split), "") for (split,) in self._catalog.notes("split"))
        if self._lister.tables:
            splits = self._folders.renamed({at: shards.split_of_table(at) for at in self._folders.classes})
            return splits if splits.classes else None
        found: set[str] = set()
        with suppress(InputError):
            found = self._shards()
        places = class_folders.places_of(self._folders.classes, found)
        splits = self._folders.renamed({folder: place.split for folder, place in places.items()})
        return splits if splits.classes else None

    def _with_other_splits(self, labels: Labels) -> Labels:
        """A split that the label files leave out keeps its class folders, if they name the same classes."""
        assert labels.splits
        silent, folders = labels.in_unlabelled_splits(), self.folder_classes()
        filled = silent & (folders.label != NO_LABEL)
        if not set(folders.take(filled).classes) & set(labels.classes):
            return replace(labels, spare=silent & ~filled)
        both = Labels.joined([labels, folders], 2 * len(filled))
        label = np.where(filled, both.label[len(filled) :], both.label[: len(filled)])
        return replace(labels, label=label, classes=both.classes, spare=silent & ~filled)


def _are_alike(one: Labels, other: Labels) -> bool:
    """Whether they part the rows that both label in the same way."""
    both = (one.label != NO_LABEL) & (other.label != NO_LABEL)
    pairs = np.unique(one.label[both].astype(np.int64) << 32 | other.label[both])
    return len(pairs) == len(np.unique(one.label[both])) == len(np.unique(other.label[both]))
