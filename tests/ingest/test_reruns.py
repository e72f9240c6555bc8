"""A rerun decodes only what changed, and stores what a fresh run would."""

import errno
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from dr_dask.sources.files.reader import File, FileReader
from dr_dask.store.location import Location
from tests.ingest.making import collection, named, noise, rows_of, saved, write_archive, write_folder


def work(stored):
    return stored.counts["decoded"], stored.counts["reused"]


def test_adding_replacing_moving_and_deleting(ingest, photos):
    assert work(ingest(photos)) == (12, 0)
    assert work(ingest(photos)) == (0, 12)
    write_folder(photos, named("ant/new.png") | {"cat/cat0.png": saved(noise("other"))})
    (photos / "dog/dog0.png").rename(photos / "eel/moved.png")
    (photos / "eel/eel3.png").unlink()
    changed = ingest(photos)
    assert work(changed) == (3, 9) and "reading 3 of 12 images: they are new or changed" in changed.log
    changed.assert_equal(ingest(photos, out="fresh"))
    assert work(ingest(photos)) == (0, 12)


@pytest.mark.parametrize("keep", [1, 2])
def test_the_rows_of_deleted_images_leave_the_cache(ingest, tmp_path, keep):
    files = collection(each=40, classes=["cat", "dog"])
    others = {"cat/deep.png": saved(ramp(1000)), "dog/empty.png": b""}
    photos, options = write_folder(tmp_path / "photos", files | others), ["--max-rejects", 1, "--keep", keep]
    ingest(photos, *options)
    for gone in (sorted(files)[2:-3], sorted(files)[:1]):
        for path in gone:
            (photos / path).unlink()
        stored = ingest(photos, *options, "--allow-shrink")
        assert stored.counts["decoded"] == 0
    cache = b"".join(pack.read_bytes() for pack in stored.out.glob("cache/packs/*/*"))
    assert sum(row.tobytes() in cache for row in rows_of(files)) == 5
    again = ingest(photos, *options)
    assert work(again) == (0, 6) and "tasks" not in again.log
    again.assert_equal(ingest(photos, *options, out="fresh"))


def test_a_replacement_of_the_same_size_and_time_is_noticed(ingest, photos):
    file = write_folder(photos, {"cat/0.bmp": saved(noise("old"), "BMP")}) / "cat/0.bmp"
    ingest(photos)
    before = file.stat()
    file.write_bytes(saved(noise("new"), "BMP"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (ingest(photos).features[0] == noise("new").ravel()).all()


def test_a_touched_file_is_decoded_once_and_changes_nothing(ingest, photos):
    first = ingest(photos)
    (photos / "cat/cat0.png").touch()
    touched = ingest(photos)
    assert work(touched) == (1, 11) and touched.record["data"] == first.record["data"]
    assert work(ingest(photos)) == (0, 12)


def test_other_labels_decode_nothing_and_another_size_everything(ingest, photos):
    ingest(photos)
    assert work(ingest(photos, "--label-pattern", r"(\d)\.png", "--normalize")) == (0, 12)
    assert work(ingest(photos, "--size", 8)) == (12, 0)


@pytest.mark.parametrize("name", ["all.zip", "all.tar"])
def test_archives_are_opened_only_when_they_change(ingest, files, tmp_path, monkeypatch, name):
    files["cat/0.bmp"] = saved(noise("old"), "BMP")
    archive = write_archive(tmp_path / name, files)
    ingest(archive)
    opened, real = [], Location.open
    monkeypatch.setattr(Location, "open", lambda self: opened.append(self.name) or real(self))
    unchanged = ingest(archive)
    assert work(unchanged) == (0, 13) and name not in opened and "tasks" not in unchanged.log
    files |= named("dog/new.png") | {"cat/0.bmp": saved(noise("new"), "BMP")}
    changed = ingest(write_archive(archive, files))
    assert work(changed) == (2, 12) and (changed.features == rows_of(files)).all()


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [os.remove, lambda pack: flip(pack, 5), lambda pack: flip(pack, -40), lambda pack: pack.write_bytes(b"")],
    ids=["missing", "row", "index", "empty"],
)
def test_a_damaged_pack_is_decoded_again(ingest, tmp_path, damage):
    files = collection(each=32, classes=["cat", "dog"])
    photos = write_folder(tmp_path / "photos", files)
    first = ingest(photos)
    damage(next(first.out.glob("cache/packs/*/*.pack")))
    (first.out / first.record["data"] / "features/c/0/0").unlink()
    mended = ingest(photos)
    assert (mended.features == rows_of(files)).all()
    assert "reading 32 of 64 images" in mended.log


def test_a_damaged_member_is_a_reject_until_its_archive_is_mended(ingest, files, tmp_path):
    archive = write_archive(tmp_path / "all.zip", files)
    flip(archive, 500)
    assert "CRC" in ingest(archive, "--max-rejects", 1).rejected["eel/eel3.png"]
    assert work(ingest(archive, "--max-rejects", 1)) == (0, 12)
    mended = ingest(write_archive(archive, files))
    assert work(mended) == (1, 11) and not mended.rejected


def test_a_broken_link_is_a_reject_until_it_is_mended(ingest, photos, tmp_path):
    os.symlink(tmp_path / "later.png", photos / "cat/link.png")
    assert list(ingest(photos, "--max-rejects", 1).rejected) == ["cat/link.png"]
    assert work(ingest(photos, "--max-rejects", 1)) == (0, 13)
    shutil.copy(photos / "dog/dog0.png", tmp_path / "later.png")
    assert "cat/link.png" in ingest(photos).ids


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux's /proc")
def test_a_file_that_only_the_workers_cannot_read_is_no_reject(ingest, photos, client):
    import fcntl

    with open(photos / "dog/dog0.png", "rb") as file:
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 900)
    with open(descriptor, "rb"):
        os.symlink(f"/proc/self/fd/{descriptor}", photos / "cat/here.png")
        assert "The workers cannot read" in ingest(photos, "--max-rejects", 1, status=1)


def test_a_passing_read_error_is_retried(photos, files, monkeypatch):
    faults, real = [OSError(errno.EIO, "Input/output error")], Location.read_bytes

    def flaky(self):
        if faults:
            raise faults.pop()
        return real(self)

    monkeypatch.setattr(Location, "read_bytes", flaky)
    with FileReader() as reader:
        assert reader.read(File(str(photos / "cat/cat0.png"), 1)) == files["cat/cat0.png"]
    assert not faults


def ramp(top):
    return np.linspace(0, top, 1024).round().astype(np.uint16).reshape(32, 32)


def test_deep_images_share_the_collections_range(ingest, photos, files):
    write_folder(photos, {"a/dim.png": saved(ramp(1000)), "a/mid.png": saved(ramp(2000))})
    first = ingest(photos)
    assert first.recipe["range"] == [0, 2000] and (first.features[2:] == rows_of(files)).all()
    assert np.abs(first.features[0] - ramp(1000).ravel() / 2000 * 255).max() <= 0.5

    write_folder(photos, {"a/x.png": saved(ramp(60000)), "a/faint.png": saved(ramp(100))})
    wider = ingest(photos, "--max-rejects", 1)
    assert work(wider) == (2, 14) and wider.recipe["range"] == [0, 60000]
    assert "would flatten" in wider.rejected["a/faint.png"]
    wider.assert_equal(ingest(photos, "--max-rejects", 1, out="fresh"))
    assert "tasks" not in ingest(photos, "--max-rejects", 1).log

    given = ingest(photos, "--range", "0,1000")
    assert given.recipe["range"] == [0, 1000] and given.features[0].max() == 255 and not given.rejected


def test_new_images_are_read_with_the_stored_recipe(dr, ingest, photos, tmp_path):
    write_folder(photos, {"a/dim.png": saved(ramp(1000)), "a/mid.png": saved(ramp(2000))})
    fitted = ingest(photos, "--size", "8x6", "--color", "--dims", 2, command="reduce")
    new = write_folder(tmp_path / "new", {"dim.png": saved(ramp(1000))})
    stored = ingest(new, "--model", fitted.out, out="new-out", command="reduce")
    assert stored.features.tolist() == fitted.features[:1].tolist() and stored.recipe == fitted.recipe


def test_files_of_several_pages_are_counted(ingest, photos):
    pages = {"save_all": True, "append_images": [Image.fromarray(noise("second"))]}
    write_folder(photos, {"a/stack.tif": saved(noise("first"), "TIFF", **pages)})
    for _ in range(2):
        stored = ingest(photos)
        assert stored.counts["multi_page"] == 1 and (stored.features[0] == noise("first").ravel()).all()
