"""Where images may lie, and what is passed over."""

import os
import tarfile
import zipfile

import numpy as np
import pytest

from dr_dask.errors import InputError
from dr_dask.sample import ARCHIVE
from dr_dask.sources.labels.class_folders import classes_of, places_of
from dr_dask.sources.labels.shards import shards_among
from tests.ingest.making import collection, named, noise, rows_of, saved, write_archive, write_folder

QUICK = ["--methods", "none", "--folds", "3"]


def test_class_folders(ingest, photos, files):
    stored = ingest(photos)
    assert stored.ids == sorted(files)
    assert stored.labels == [id[:3] for id in stored.ids]
    assert stored.features.dtype == np.uint8 and (stored.features == rows_of(files)).all()
    assert stored.recipe["image_shape"] == [32, 32, 1]


@pytest.mark.parametrize("name", ["all.zip", "all.tar", "all.tar.gz", "all.tar.xz", "all.tar.bz2"])
def test_an_archive_stores_what_its_folder_does(ingest, tmp_path, name):
    files = collection(each=25)
    stored = ingest(write_archive(tmp_path / name, files, "./" * ("tar" in name)), out="archive")
    assert stored.ids == sorted(files) and stored.labels == [id[:3] for id in stored.ids]
    assert (stored.features == rows_of(files)).all()


def test_a_folder_a_zip_and_a_tar_give_the_same_accuracies(ingest, tmp_path):
    files = collection(each=15)
    sources = [
        write_folder(tmp_path / "photos", files),
        write_archive(tmp_path / "wrapped.zip", files, "photos/"),
        write_archive(tmp_path / "plain.tar", files),
    ]
    runs = [ingest(source, *QUICK, out=f"out-{source.name}", command="run") for source in sources]
    assert len({(run.out / "accuracy.csv").read_bytes() for run in runs}) == 1
    assert runs[1].ids == [f"photos/{id}" for id in runs[0].ids]
    assert (runs[1].arrays["id_hash"] == runs[0].arrays["id_hash"]).all()
    runs[2].assert_equal(runs[0])


def test_webdataset_shards(ingest, tmp_path):
    for shard in range(2):
        images = named(*(f"{shard}{number}.input.png" for number in range(3)))
        labels = {f"{shard}{number}.cls": f"{number}\n".encode() for number in range(3)}
        write_archive(tmp_path / f"shards/{shard}.tar", images | labels | {f"{shard}0.json": b"{}"})
    stored = ingest(tmp_path / "shards")
    assert stored.label_of == {f"{s}.tar/{s}{n}.input.png": str(n) for s in range(2) for n in range(3)}
    assert stored.counts["skipped"] == 2


def test_an_archive_for_each_class(ingest, tmp_path):
    write_archive(tmp_path / "all/cat.tar", named("1.png"))
    write_archive(tmp_path / "all/dog.zip", named("2.png"))
    assert ingest(tmp_path / "all").label_of == {"cat.tar/1.png": "cat", "dog.zip/2.png": "dog"}


def test_links_in_a_tar_are_images(ingest, photos, tmp_path):
    os.link(photos / "cat/cat0.png", photos / "dog/hard.png")
    os.symlink("../cat/cat1.png", photos / "dog/soft.png")
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        archive.add(photos, ".")
    ingest(tmp_path / "all.tar").assert_equal(ingest(photos, out="folder"))


@pytest.mark.parametrize(
    "pattern, ids",
    [
        ("*/*0.png", ["cat/cat0.png", "dog/dog0.png", "eel/eel0.png"]),
        ("**/[cd]*1.png", ["cat/cat1.png", "dog/dog1.png"]),
        ("**l3.png", ["eel/eel3.png"]),
        ("d**/*1.png", ["dog/dog1.png"]),
        ("e*", [f"eel/eel{number}.png" for number in range(4)]),
    ],
)
def test_globs(ingest, photos, pattern, ids):
    assert ingest(f"{photos}/{pattern}").label_of == {id: id[:3] for id in ids}


def test_one_image(ingest, photos):
    assert ingest(photos / "dog/dog1.png").label_of == {"dog1.png": None}


def test_a_list_with_its_labels_in_another_file(ingest, photos):
    write_folder(photos, {"list.txt": "cat/cat0.png\ndog/dog1.png\n", "l.csv": "id,kind\ndog1,b\ncat0,a\n"})
    stored = ingest(photos / "list.txt", "--labels", photos / "l.csv", "--label-column", "kind")
    assert stored.label_of == {"cat/cat0.png": "a", "dog/dog1.png": "b"}


def test_a_list_of_paths(ingest, photos, tmp_path):
    lines = ["path,kind", "photos/dog/dog1.png,b", f"{photos}/cat/cat0.png,a", "photos/gone.png,a"]
    (tmp_path / "list.csv").write_text("\n".join(lines))
    stored = ingest(tmp_path / "list.csv", "--max-rejects", 1)
    assert stored.label_of == {f"{photos}/cat/cat0.png": "a", "photos/dog/dog1.png": "b"}
    assert "No such file" in stored.rejected["photos/gone.png"]


def test_a_list_without_labels_takes_them_from_the_folders(ingest, photos):
    (photos / "list.txt").write_text("cat/cat0.png\n.\\dog\\dog1.png\n")
    assert ingest(photos / "list.txt").label_of == {"cat/cat0.png": "cat", "dog/dog1.png": "dog"}


def test_a_list_that_gives_one_image_two_labels(refused, photos):
    (photos / "list.csv").write_text("file,label\ncat/cat0.png,a\ndog/dog0.png,b\ncat/cat0.png,b\n")
    assert "'cat/cat0.png' has conflicting labels" in refused(photos / "list.csv")


@pytest.mark.parametrize("kind", ["", ".zip", ".tar"])
def test_clutter_is_skipped_and_counted(ingest, files, tmp_path, kind):
    clutter = named("__MACOSX/cat/._1.png", "cat/._x.jpg", "dog/.ipynb_checkpoints/1-checkpoint.png")
    clutter |= dict.fromkeys([".DS_Store", "cat/Thumbs.db", "README", "notes/README.md"], b"words")
    stored = ingest((write_archive if kind else write_folder)(tmp_path / f"all{kind}", files | clutter))
    assert stored.ids == sorted(files) and not stored.rejected
    assert stored.arrays["classes"].tolist() == ["cat", "dog", "eel"]
    assert stored.counts["skipped"] == 7


@pytest.mark.parametrize("kind", ["", ".tar"])
def test_any_name_works(ingest, tmp_path, kind):
    names = [
        "a b/é 猫.png",
        "a b/new\nline.png",
        "[x]*/100%?#.PNG",
        "[x]*/no extension",
        "a b/back\\slash.png",
    ]
    files = named(*names, os.fsdecode(b"a b/latin\xe9.png"))
    stored = ingest((write_archive if kind else write_folder)(tmp_path / f"[all]{kind}", files))
    assert stored.ids == sorted([*names, "a b/latin\\xe9.png"])
    assert (stored.features == rows_of(files)).all()


def test_links_are_followed_but_not_round_in_circles(ingest, photos, files, tmp_path):
    os.symlink(write_folder(tmp_path / "elsewhere", named("1.png")), photos / "fox")
    os.symlink(photos, photos / "cat/again")
    os.symlink("itself", photos / "itself")
    os.mkfifo(photos / "cat/pipe")
    assert ingest(photos).ids == [*sorted(files), "fox/1.png"]


def test_an_output_folder_inside_the_source_is_not_listed(ingest, photos, files):
    first = ingest(photos, out="photos/out")
    write_folder(photos / "out", named("figure.png"))
    second = ingest(photos, out="photos/out")
    assert first.ids == second.ids == sorted(files) and second.counts["skipped"] == 0


@pytest.mark.parametrize(
    "folders, classes",
    [
        (["train/cat", "train/dog", "test/cat"], ["cat", "dog", "cat"]),
        (["cat/train", "cat/val", "dog/train"], ["cat", "cat", "dog"]),
        (["n01/images", "n02/images"], ["n01", "n02"]),
        (["animals/pets/cat", "plants/fern"], ["cat", "fern"]),
        (["bus", "train"], ["bus", "train"]),
        (["blood_test", "eye_test"], ["blood_test", "eye_test"]),
        (["train/bus", "train/train", "test/bus", "test/train"], ["bus", "train", "bus", "train"]),
        (["train", "test"], ["", ""]),
        (["all/train/train", "all/test1/test1"], ["", ""]),
        (["train/cat", "train/dog", "test"], ["cat", "dog", ""]),
        (["train/n01/images", "train/n02/images", "val"], ["n01", "n02", ""]),
        (["s_train/s_train/sea", "s_train/s_train/town", "s_pred/s_pred"], ["sea", "town", ""]),
        (["00000.tar", "00001.tar", "all-shard-7.tar"], ["", "", ""]),
        (["cat/part1.zip", "cat/part2.zip", "dog/part1.zip"], ["cat", "cat", "dog"]),
        (["n01440764.tar", "n00004475.tar", "7.zip"], ["n01440764", "n00004475", "7"]),
        (["train/caf\u00e9", "test/cafe\u0301"], ["caf\u00e9", "caf\u00e9"]),
    ],
)
def test_class_folders_at_any_depth(folders, classes):
    assert classes_of(places_of(folders, shards_among(folders))) == dict(zip(folders, classes, strict=True))


@pytest.mark.parametrize("folders", [["cat", "cat/old", "dog"], ["a/1", "b/1", "b/2"]])
def test_folders_that_could_be_read_two_ways(folders):
    with pytest.raises(InputError, match="--label-pattern"):
        classes_of(places_of(folders, shards_among(folders)))


def test_a_split_without_classes_is_no_class(ingest, tmp_path, files):
    source = write_folder(tmp_path / "all", named("test/1.png"))
    write_folder(source / "train", files)
    assert ingest(source).label_of["test/1.png"] is None
    studied = ingest(source, *QUICK, command="run")
    assert studied.labels == [id[:3] for id in sorted(files)] and studied.counts["unlabeled"] == 1


def test_skipped_files_that_may_stand_for_many_images_are_named(ingest, photos, tmp_path):
    write_archive(photos / "outer.zip", {"inner.zip": b"PK"})
    write_folder(photos, {"more.7z": b"7z", "._more.7z": b"x"})
    os.symlink(tmp_path / "unmounted", photos / "fox")
    log = ingest(photos).log
    assert "inside an archive: 2, such as" in log and "lead nowhere: 1, such as 'fox'" in log


def test_a_closed_system_folder_does_not_stop_the_listing(ingest, refused, photos, files, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith(("lost+found", "private")):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)  # root can list any folder
    (photos / "lost+found").mkdir()
    assert ingest(photos).ids == sorted(files)
    (photos / "private").mkdir()
    assert "private: Permission denied" in refused(photos)


def test_clutter_in_a_list_is_skipped(ingest, tmp_path):
    files = named(".cache/cat/1.png", ".cache/dog/2.png") | {".cache/cat/._1.png": b"words"}
    stored = ingest(write_folder(tmp_path / "all", files | {"list.txt": "\n".join(files)}) / "list.txt")
    assert stored.labels == ["cat", "dog"] and stored.counts["skipped"] == 1 and not stored.rejected


def test_a_label_file_given_as_the_source(refused, photos):
    (photos / "labels.csv").write_text("file,label\ncat0.png,a\ndog0.png,b\n")
    message = refused(photos / "labels.csv")
    assert str(photos / "cat0.png") in message and "--labels" in message


def test_sources_that_cannot_serve(refused, photos, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "does not exist" in refused(tmp_path / "absent")
    assert "No images" in refused(tmp_path / "empty")
    assert "No images" in refused(f"{photos}/*.jpg")
    assert "single class" in refused(write_folder(tmp_path / "one", collection(classes=["cat"])))
    assert "--transpose is for tables" in refused(photos, "--transpose")


@pytest.mark.parametrize("name", ["all.zip", "all.tar", "all.tar.gz"])
def test_half_an_archive_is_refused(refused, files, tmp_path, name):
    archive = write_archive(tmp_path / name, files)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    assert f"{name} cannot be read as an archive" in refused(archive)


def test_a_tar_that_goes_on_after_its_end_is_refused(refused, files, tmp_path):
    archive = write_archive(tmp_path / "all.tar", files)
    whole = archive.read_bytes()
    for content in (whole + whole, whole[: len(whole) // 2] + bytes(5_000_000)):
        archive.write_bytes(content)
        assert "goes on after its end mark" in refused(archive)


def test_bad_images_are_listed_up_to_the_limit(ingest, photos, files):
    bad = {"cat/empty.jpg": b"", "cat/page.jpg": "<html>", "eel/half.jpg": saved(noise("x"), "JPEG")[:600]}
    write_folder(photos, bad)
    message = ingest(photos, status=1)
    assert "3 of 15 images are unreadable" in message and "--max-rejects" in message
    stored = ingest(photos, "--max-rejects", "20%")
    assert list(stored.rejected) == list(bad) and "empty" in stored.rejected["cat/empty.jpg"]
    assert stored.ids == sorted(files) and (stored.features == rows_of(files)).all()
    assert (stored.counts["rejected"], stored.counts["decoded"]) == (3, 0)


@pytest.mark.parametrize("limit, reason", [(30_000_000, "declares more"), (2000, "too large")])
def test_a_huge_file_is_rejected_without_being_loaded(ingest, photos, limit, reason):
    header = b"P5 20000 10000 255\n"
    with open(photos / "cat/huge.pgm", "wb") as file:
        file.write(header)
        file.truncate(len(header) + 200_000_000)
    assert reason in ingest(photos, "--max-rejects", 1, "--max-pixels", limit).rejected["cat/huge.pgm"]


def test_the_demo_is_small_and_carries_its_licence():
    with zipfile.ZipFile(ARCHIVE) as archive:
        assert sum(name.endswith(".png") for name in archive.namelist()) == 3000
        assert b"Zalando" in archive.read("LICENSE.txt")
    assert ARCHIVE.stat().st_size <= 2_500_000
