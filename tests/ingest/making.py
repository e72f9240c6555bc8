"""Small collections whose right rows are known, and a view of what a run stored."""

import io
import tarfile
import zipfile
import zlib
from itertools import compress, repeat
from types import SimpleNamespace

import numpy as np
from PIL import Image

from dr_dask.options.job import Job
from dr_dask.sources.labels.assign import groups_in
from dr_dask.sources.source import open_source
from tests.support import group, record, table


def noise(name, side=32):
    return np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (side, side), np.uint8)


def saved(values, kind="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, kind, **options)
    return buffer.getvalue()


def named(*paths):
    """A 32x32 grey picture for each path, which is stored exactly as it is."""
    return {path: saved(noise(ascii(path))) for path in paths}


def collection(each=4, classes=("cat", "dog", "eel")):
    return named(*(f"{name}/{name}{number}.png" for name in classes for number in range(each)))


def rows_of(files):
    return np.stack([np.asarray(Image.open(io.BytesIO(files[path]))).ravel() for path in sorted(files)])


def write_folder(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_archive(path, files, prefix=""):
    """Members are in reverse, so that an archive's order is never that of the ids."""
    path.parent.mkdir(parents=True, exist_ok=True)
    members = [(prefix + name, content) for name, content in reversed(files.items())]
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members:
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:" + path.suffix[1:].removeprefix("tar")) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def read(source, **options):
    """The ids, labels, splits and groups that a study would take from images, without decoding them."""
    with open_source(Job(source=str(source), **options)) as opened:
        labels = opened.labels.take(opened.keep)
        parts = zip(labels.group or repeat(None), opened.items.ids.parts, strict=False)
        groups = np.concatenate([groups_in(own, part.rows) for own, part in parts])[opened.keep].tolist()
        return SimpleNamespace(
            ids=list(compress(opened.items.ids(), opened.keep)),
            labels=list(labels.texts()),
            splits=labels.splits and list(labels.splits.texts()),
            groups=[groups.index(group) if group else row for row, group in enumerate(groups)],
        )


class Stored:
    """A published data group, read with plain Zarr."""

    def __init__(self, out, log=""):
        self.out, self.log, self.record = out, log, record(out)
        data = group(out, "data")
        self.arrays = {name: array[...] for name, array in data.arrays()}
        self.recipe, self.counts = data.attrs["recipe"], self.record["counts"]
        self.features, self.ids = self.arrays["features"], self.arrays["id"].tolist()
        classes = [*self.arrays["classes"].tolist(), None]
        self.labels = [classes[label] for label in self.arrays["label"]]
        self.rejected = {row["id"]: row["reason"] for row in table(out / "rejected.csv")}

    @property
    def label_of(self):
        return dict(zip(self.ids, self.labels, strict=True))

    def assert_equal(self, other):
        assert (self.recipe, self.rejected) == (other.recipe, other.rejected)
        assert self.arrays.keys() == other.arrays.keys()
        for name, values in self.arrays.items():
            assert values.tolist() == other.arrays[name].tolist(), name
