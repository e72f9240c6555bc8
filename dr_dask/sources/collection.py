"""A collection of images as a source: its catalog, and the checks that it must pass."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from dr_dask.errors import InputError
from dr_dask.progress import log, printable
from dr_dask.sources import names
from dr_dask.sources.files.catalog import Catalog
from dr_dask.sources.files.finding import Finder
from dr_dask.sources.files.image_labels import ImageLabels
from dr_dask.sources.files.lister import PACKED_METADATA
from dr_dask.sources.files.second_pictures import refuse_second_pictures
from dr_dask.sources.kinds import PictureSource
from dr_dask.sources.labels import spellings
from dr_dask.sources.picture_source import open_pictures
from dr_dask.sources.request import FOR_TABLES, Request
from dr_dask.sources.walking import glob_root
from dr_dask.store.location import Location

MOST_ILLUSTRATIONS = 9


class Collection:
    """`is_list` says that the source is a list of paths."""

    def __init__(self, request: Request, source: Location, is_list: bool) -> None:
        self._request, self._job, self._source, self._is_list = request, request.job, source, is_list
        self.root, finder = glob_root(source), Finder(request, source)
        try:
            self._found = found = finder.listed() if is_list else finder.find()
        except PermissionError as error:
            raise InputError(
                f"Cannot list {error.filename}: {error.strerror}. Mend its permissions."
            ) from None
        for what, count in found.doubtful.items():
            example = printable(found.examples[what])
            log.warning("ingest: skipped %s: %s, such as '%s'", what, f"{count:,}", example)
        if found.tables:
            self._require_one_set_of_tables()
        self.catalog = Catalog(request.crew, found.rows or found.files, found.notes)
        self._labels = ImageLabels(request, source, self.catalog, found, is_list)

    def _require_one_set_of_tables(self) -> None:
        """A repository's other pictures illustrate its README, and its folders are different data sets."""
        tables, files = self._found.tables, self._found.files
        loose = min((run.first for run in files), default="").partition("\0")[0]
        if tables == [""] or self.root != self._source or not (self.root / "README.md").exists():
            if loose:
                raise InputError(
                    f"{self.root} has images in tables, such as '{tables[0]}', and outside them, such as "
                    f"'{loose}'. Leave one kind out with --exclude."
                )
            return
        self._found.skipped += sum(run.records for run in files)
        folders = [table.split("/")[:-1] for table in tables]
        subsets = sorted({"/".join(takewhile(lambda name: not names.split_in(name), at)) for at in folders})
        if len(subsets) > 1 and not any("=" in subset for subset in subsets):
            raise InputError(
                f"{self.root} holds several data sets: {names.examples(subsets)}. Give one of those folders, "
                f"or pool them with '{self.root}/**/*.{tables[0].rpartition('.')[2]}'."
            )

    def may_be_illustrations(self) -> bool:
        """Whether the images are so few, with so little said of them, that other files may be the rows."""
        if self.catalog.rows > MOST_ILLUSTRATIONS or self._found.tables:
            return False
        if not self.catalog.rows:
            return True
        expected = self._job.labels or self._request.stored or self.catalog.has("sample")
        return not expected and len(self._labels.folder_classes().classes) < 2

    def nothing_found(self) -> InputError:
        skipped, unread, job = self._found.skipped, self._found.examples.get("unread"), self._job
        others = f" among its {skipped:,} files" if skipped > 1 else ""
        remedy = (
            "Check --exclude and --image-column."
            if job.exclude or job.image_column
            else "Give a folder, glob or archive of images, a list of their paths, or tables or arrays."
        )
        return InputError(unread or f"No images were found in {self._source}{others}. {remedy}")

    def as_source(self) -> PictureSource:
        if not self.catalog.rows:
            raise self.nothing_found()
        self._request.refuse(FOR_TABLES, "tables", "images")
        if self._job.unlabeled != "skip":
            self._refuse_second_pictures(np.ones(self.catalog.rows, bool))
        labels = spellings.settled(self._labels.labels(), self._job.similar_labels)
        wanted = self._request.need_labels and self._job.label_column != "none"
        if wanted and not labels.classes and (packed := self._found.examples.get(PACKED_METADATA)):
            raise InputError(
                f"The labels seem to be in {packed!r}, within an archive. "
                "Unpack that file and give it as --labels; or give --label-column none."
            )
        source = open_pictures(self._request, self.root, self.catalog, labels)
        if self._job.unlabeled == "skip":  # masks may be what it leaves out
            self._refuse_second_pictures(source.keep)
        listings, id_hash = self._found.listings, self._labels.fold_hashes(labels)
        source.follows_listing = not (self._is_list or self._found.named)
        skipped, pages = self._found.skipped, max(self._found.page_bytes, default=0)
        shape = replace(source.shape, worker_bytes=source.shape.worker_bytes + pages)
        return replace(
            source, shape=shape, page_bytes=pages, skipped=skipped, listings=listings, id_hash=id_hash
        )

    def _refuse_second_pictures(self, keep: np.ndarray) -> None:
        """A list or a table names its rows, and groups keep a sample's pictures together."""
        if not (self._is_list or self._found.tables or self._job.group_pattern):
            refuse_second_pictures(self.catalog, keep)
