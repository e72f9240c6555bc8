"""Each image's label, group and split: from the options, the files beside it, or its folder."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from urllib.parse import unquote

import numpy as np

from dr_dask.errors import InputError
from dr_dask.progress import log, printable
from dr_dask.sources import hashes, names
from dr_dask.sources.files.catalog import Catalog, CatalogPart
from dr_dask.sources.files.lister import Findings
from dr_dask.sources.labels import assign, class_folders, shards
from dr_dask.sources.labels.assign import NO_LABEL, Labels
from dr_dask.sources.labels.by_id import LabelFiles, label_rows
from dr_dask.sources.request import Request
from dr_dask.sources.shelf import Shelved
from dr_dask.sources.walking import glob_root
from dr_dask.store.location import Location

_PARTITION = re.compile(r"(?:^|/)(?:label|class)=([^/]+)/")
"""Partitioning a table by its label moves that column into the folders' names."""
HASHES_AT_ONCE = 2**23


class ImageLabels:
    def __init__(
        self, request: Request, source: Location, catalog: Catalog, found: Findings, is_list: bool
    ) -> None:
        self._request, self._job, self._catalog = request, request.job, catalog
        self._tables, self._doubt = found.tables, found.examples.get("doubt", "")
        self._full_doubt = found.full_doubt
        self._source, self._root, self._is_list = source, glob_root(source), is_list

    def labels(self) -> Labels:
        """From the options; else from the list, or the files beside the images; else from the folders."""
        from dr_dask.sources.labels.files import read_labels

        job, ids, needed = self._job, self._catalog.ids, self._request.need_labels
        if job.labels:
            labels = self._joined(
                LabelFiles.given(job, ids, needed, root="" if self._is_list else self._root.url)
            )
        elif job.label_pattern:
            labels = self._patterned(self._noted)
        elif self._is_list:
            labels = self._joined(
                LabelFiles([self._source], partial(read_labels, self._source, job, None, False))
            )
            if not labels.classes:
                labels = replace(self._of_folders(), group=labels.group, splits=labels.splits)
        else:
            labels = self._patterned(self._own())
        labels = replace(labels, splits=labels.splits or self._splits())
        return self._with_other_splits(labels) if job.labels and labels.splits else labels

    def fold_hashes(self, labels: Labels) -> list[Shelved] | None:
        """Folds follow the ids. So that they do not follow the packaging, an image that brings its own label
        counts under the path that it would have in class folders, provided that those paths differ.
        """
        if self._job.labels or self._job.label_pattern or self._is_list or not self._noted.classes:
            return None
        folders, ids = self.folder_classes(), self._catalog.ids
        above = [labels.splits] if labels.splits and len(labels.splits.classes) > 1 else []
        above.append(folders if len(folders.classes) > 1 else labels)
        work = partial(_path_hashes, ids.crew.shelf.put_one([level.classes for level in above]))
        hashed = [own for [own] in ids.scan("paths", work, *(level.label for level in above))]
        shares = math.ceil(ids.rows / HASHES_AT_ONCE)
        repeats = ids.crew.map("paths", partial(_has_repeats, hashed, shares), range(shares), ids.is_large)
        return None if any(repeats) else hashed

    def _joined(self, files: LabelFiles) -> Labels:
        return label_rows(Labels.absent(self._catalog.rows), self._catalog.ids, self._job, files)

    def _patterned(self, own: Labels) -> Labels:
        job = self._job
        if assign.is_given(job.group_column) and (self._doubt or not own.group):
            self._refuse_column("--group-column")
        is_patterned = job.label_pattern or job.group_pattern
        return label_rows(own, self._catalog.ids, job, None) if is_patterned else own

    def _refuse_column(self, flag: str) -> None:
        missing = (
            f"{flag} names a column of a label file, or a field that comes with the images. Give --labels."
        )
        raise InputError(self._full_doubt() or missing)

    @cached_property
    def _noted(self) -> Labels:
        """What the files beside the images say. A .cls file counts before a field that was not asked for."""
        if not self._catalog.has("sample"):
            return Labels.absent(self._catalog.rows)
        return replace(
            self._catalog.labels("cls" if self._takes_cls() else "label"), group=self._catalog.groups()
        )

    def _takes_cls(self) -> bool:
        return self._job.label_column in (None, "cls") and self._catalog.has("cls")

    def _own(self) -> Labels:
        noted, column, doubt = self._noted, self._job.label_column, self._doubt
        if column and not assign.is_given(column):
            return replace(Labels.absent(self._catalog.rows), group=noted.group)
        if column and not self._takes_cls() and (doubt or not noted.classes):
            self._refuse_column("--label-column")
        if self._tables and not noted.classes:
            found = {at: _PARTITION.search(at) for at in self._folders.classes}
            classes = {at: unquote(match[1]) if match else "" for at, match in found.items()}
            return replace(self._folders.renamed(classes), group=noted.group)
        if column or self._takes_cls() or self._tables:
            return noted
        folders = self.folder_classes() if noted.classes or doubt else self._of_folders()
        if len(folders.classes) < 2 and doubt and not self._request.stored:
            raise InputError(self._full_doubt())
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
        folders = self._catalog.labels("folder")
        return folders.renamed({folder: folder[skip:] for folder in folders.classes}) if skip else folders

    def _shards(self) -> set[str]:
        companions = self._catalog.has("sample") or bool(self._doubt)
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
            if not self._tables:
                return self._named_folders()
        return Labels.absent(self._catalog.rows)

    def _splits(self) -> Labels | None:
        if self._catalog.has("split"):
            noted = self._catalog.labels("split")
            return noted.renamed({name: names.split_name(name) for name in noted.classes})
        if self._tables:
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


def _path_hashes(classes: Shelved, part: CatalogPart, *levels: np.ndarray) -> list[np.ndarray]:
    above = (
        map([*own, ""].__getitem__, codes.tolist()) for own, codes in zip(classes.load(), levels, strict=True)
    )
    paths = zip(*above, (id.rpartition("/")[2] for id in part.ids()), strict=True)
    return [hashes.of_texts("/".join(filter(None, path)) for path in paths)]


def _has_repeats(hashed: list[Shelved], shares: int, share: int) -> bool:
    own = np.concatenate([some[some % shares == share] for some in map(Shelved.load, hashed)])
    return len(np.unique(own)) < len(own)


def _are_alike(one: Labels, other: Labels) -> bool:
    """Whether they part the rows that both label in the same way."""
    pairs = np.zeros(0, np.int64)
    for start in range(0, len(one.label), assign.AT_ONCE):
        left, right = (labels.label[start : start + assign.AT_ONCE] for labels in (one, other))
        both = (left != NO_LABEL) & (right != NO_LABEL)
        pairs = np.union1d(pairs, left[both].astype(np.int64) << 32 | right[both])
    return len(pairs) == len(np.unique(pairs >> 32)) == len(np.unique(pairs.astype(np.int32)))
