"""Classes, splits, shards and second pictures are told apart, or the run asks."""

import gzip
import json
import os
import shlex
import signal
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest

from dr_dask.errors import InputError
from dr_dask.sources.labels.class_folders import classes_of, places_of
from dr_dask.sources.labels.shards import shards_among
from tests.ingest.making import collection, named, noise, read, rows_of, saved, write_archive, write_folder

PETS = ["cat", "dog"] * 3


@pytest.mark.parametrize(
    "folders, classes, splits",
    [
        ("driving test,freight train", "driving test,freight train", ","),
        ("driving test/images,freight train/images", "driving test,freight train", ","),
        ("val/eye_test,val/toy_train,train/eye_test", "eye_test,toy_train,eye_test", "val,val,train"),
        ("train/test,train/train,test/train", "test,train,train", "train,train,test"),
        ("bus,test,train", "bus,test,train", ",,"),
        ("Training/a,Training/b,Validation/a", "a,b,a", "train,train,val"),
        ("seg_train/a,seg_train/b,seg_test/a,seg_test/b", "a,b,a,b", "train,train,test,test"),
        ("a/train,a/test,b/train", "a,a,b", "train,test,train"),
        ("all/train/a,all/train/b,all/test", "a,b,", "train,train,test"),
        ("a_train,a_test,b_train,b_test", "a,a,b,b", "train,test,train,test"),
        ("trainA,testA,trainB,testB", "A,A,B,B", "train,test,train,test"),
        ("train/images,test/images", ",", "train,test"),
        ("00000,00001,00100", "00000,00001,00100", ",,"),
        ("class_0000.zip,class_0001.zip", "class_0000,class_0001", ","),
        ("0.zip,1.zip", "0,1", ","),
        ("00100.tar,00101.tar", ",", ","),
        ("all/000999.tar,all/001000.tar", ",", ","),
        ("pets-train-17.tar,pets-val-0.tar", ",", "train,val"),
        ("train.zip/a,train.zip/b,test.zip/a", "a,b,a", "train,train,test"),
        ("shard-0/a,shard-1/a,shard-1/b", "a,a,b", ",,"),
    ],
)
def test_classes_and_splits(folders, classes, splits):
    folders = folders.split(",")
    places = places_of(folders, shards_among(folders))
    assert [classes_of(places)[folder] for folder in folders] == classes.split(",")
    assert [places[folder].split for folder in folders] == splits.split(",")


@pytest.mark.parametrize("pattern", ["{}.tar", "pets_{}.tar", "{:05}/"])
def test_companions_show_that_numbered_containers_are_shards(tmp_path, pattern):
    for shard in (100, 101):
        files = named(f"{shard}.png") | {f"{shard}.txt": b"a pet"}
        (write_folder if "/" in pattern else write_archive)(tmp_path / pattern.format(shard), files)
    assert read(tmp_path).labels == ["", ""]


def test_statistics_show_that_numbered_folders_are_shards(tmp_path):
    write_folder(tmp_path, named("1/a.png", "2/b.png"))
    assert read(tmp_path).labels == ["1", "2"]
    write_folder(tmp_path, {"1_stats.json": "{}", "2_stats.json": "{}"})
    assert read(tmp_path).labels == read(f"{tmp_path}/*/*.png").labels == ["", ""]


@pytest.mark.parametrize("name", ["fold_{}", "split{}", "subset{}"])
def test_numbered_parts_of_a_collection_are_not_taken_for_classes(name):
    with pytest.raises(InputError, match="classes or shards"):
        shards_among(map(name.format, range(3)))


@pytest.mark.parametrize(
    "folder, names", [("{}/images", ["images_001", "images_002"]), ("{}", ["100CANON", "101CANON"])]
)
def test_wrapped_parts_and_a_camera_s_folders_are_not_taken_for_classes(tmp_path, folder, names):
    write_folder(tmp_path, named(*(f"{folder.format(name)}/{name}.png" for name in names)))
    with pytest.raises(InputError, match="classes or shards"):
        read(tmp_path)
    assert read(tmp_path, label_pattern="^([^/]+)/").labels == names
    assert read(tmp_path, label_column="none").labels == ["", ""]


def test_archives_that_may_be_classes_or_shards(tmp_path):
    for number in (1, 2):
        write_archive(tmp_path / f"set_{number}.zip", named(f"{number}.png"))
    with pytest.raises(InputError, match="classes or shards") as refusal:
        read(tmp_path)
    pattern = str(refusal.value).split("--label-pattern '")[1].split("'")[0]
    assert read(tmp_path, label_pattern=pattern).labels == ["set_1", "set_2"]
    assert read(tmp_path, label_column="none").labels == ["", ""]


@pytest.mark.parametrize(
    "scan, mask",
    [
        ("{pet}/{n}.png", "{pet}/{n}_mask.png"),
        ("{pet}/b ({n}).jpg", "{pet}/b ({n})_mask_1.png"),
        ("{pet}/{n}_img.png", "{pet}/{n}-seg.png"),
        ("{pet}/{n}.png", "{pet}/mask_{n}.png"),
        ("{pet}/{n}.jpg", "{pet}/{n}.png"),
        ("{pet}/s{n}.input.png", "{pet}/s{n}.output.png"),
        ("{pet}/images/{n}.jpg", "{pet}/masks/{n}.png"),
    ],
)
@pytest.mark.parametrize("kind", ["all", "all.tar"])
def test_a_second_picture_is_refused_with_a_remedy_that_works(tmp_path, scan, mask, kind):
    scans, masks = ([form.format(pet=pet, n=n) for n, pet in enumerate(PETS)] for form in (scan, mask))
    source = (write_folder if kind == "all" else write_archive)(tmp_path / kind, named(*scans, *masks))
    with pytest.raises(InputError, match="mask or second picture") as refusal:
        read(source)
    glob = shlex.split(str(refusal.value).split("--exclude ")[1].split(". If")[0])
    mended = read(source, exclude=glob)
    assert mended.ids == sorted(scans) and mended.labels == sorted(PETS)
    assert len(read(source, group_pattern=r"(\d)", label_pattern="(cat|dog)").ids) == 12


@pytest.mark.parametrize(
    "scan, second",
    [
        ("{pet}/{n}.png", "{pet}/{n}-lesion.png"),
        ("{pet}/{n}_left.png", "{pet}/{n}_left_lung.png"),
        ("{pet}/{n}_raw.png", "{pet}/{n}_manual1.png"),
        ("{pet}/{n}.png", "{pet}/roi_{n}.png"),
        ("{pet}/{n}.png", "{pet}/{n}m.png"),
        ("{pet}/{n}.png", "{pet}/{n}_2.png"),
        ("{pet}/image_{n}.png", "{pet}/target_{n}.png"),
        ("s{n}/photo.png", "s{n}/outline.png"),
        ("photos/{n}.png", "lesions/{n}.png"),
        ("stills/0001TP_{n}.png", "approved/0001TP_{n}_L.png"),
    ],
)
def test_a_mask_under_any_name_is_told_from_a_copy_by_its_flat_regions(tmp_path, scan, second):
    scans, seconds = ([form.format(pet=pet, n=n) for n, pet in enumerate(PETS)] for form in (scan, second))
    outlines = {path: saved(np.pad(np.ones((9, 9), "u1"), (n, 23 - n))) for n, path in enumerate(seconds)}
    copies = {path: saved(noise(ascii(of))[:, ::-1] // 2) for of, path in zip(scans, seconds, strict=True)}
    assert len(read(write_folder(tmp_path, named(*scans) | copies)).ids) == 12
    with pytest.raises(InputError, match="mask or second picture") as refusal:
        read(write_folder(tmp_path, outlines))
    glob = shlex.split(str(refusal.value).split("--exclude ")[1].split(". If")[0])
    assert read(tmp_path, exclude=glob, label_column="none").ids == sorted(scans)


@pytest.mark.parametrize(
    "paths",
    [
        "mask/1.png mask/2.png no_mask/1.png no_mask/2.png",
        "cat.0.png cat.1.png dog.0.png dog.1.png",
        "1.png 1_copy.png 2.png 2_copy.png",
        "1_mask.png 2_mask.png 3.png",
    ],
)
def test_pictures_that_are_rows_of_their_own(tmp_path, paths):
    assert read(write_folder(tmp_path, named(*paths.split()))).ids == paths.split()


def test_exclude_through_the_command(ingest, photos, files):
    stored = ingest(
        photos, "--exclude", "eel", "--exclude", "*[12].png", "--exclude", photos / "cat/cat3.png"
    )
    assert stored.ids == ["cat/cat0.png", "dog/dog0.png", "dog/dog3.png"] and stored.counts["skipped"] == 9


def shards(folder, fields, write=write_archive, suffix=".tar"):
    for shard in range(2):
        numbers = range(3 * shard, 3 * shard + 3)
        members = {f"{n}.json": json.dumps(fields(n)).encode() for n in numbers}
        write(folder / f"{shard:05}{suffix}", members | named(*(f"{n}.input.png" for n in numbers)))
    return folder


@pytest.mark.parametrize("form", [(write_archive, ".tar"), (write_folder, "")])
def test_labels_and_groups_in_json_members(tmp_path, form):
    source = shards(tmp_path, lambda n: {"key": str(n), "label": PETS[n], "who": f"p{n // 2}"}, *form)
    write_folder(source, {"00000_stats.json": '{"count": 3}'})
    assert read(source).labels == PETS
    assert read(source, group_column="who").groups == [0, 0, 2, 2, 4, 4]
    assert read(source, label_column="who").labels == ["p0", "p0", "p1", "p1", "p2", "p2"]


def test_json_fields_that_leave_the_label_open(tmp_path):
    source = shards(tmp_path, lambda n: {"pet": PETS[n], "side": "llr"[n % 3]})
    with pytest.raises(InputError, match=r"(?s)pet.*side.*--label-column|--label-column.*pet.*side"):
        read(source)
    assert read(source, label_column="pet").labels == PETS


def test_class_folders_beside_json_files(photos, files):
    notes = {path.replace(".png", ".json"): path for path in files}
    write_folder(photos, {name: json.dumps({"label": ord(name[0])}) for name in notes})
    assert read(photos).labels == [path[:3] for path in files]
    write_folder(photos, {name: json.dumps({"label": path[-5]}) for name, path in notes.items()})
    with pytest.raises(InputError, match="--label-column"):
        read(photos)


def test_each_cls_file_labels_its_own_image(tmp_path):
    files = named("J.Doe.png", "J.Roe.png", "s.png") | {
        "J.Doe.cls": "a",
        "J.Roe.cls": "b",
        "s.output.cls": "c",
    }
    assert read(write_folder(tmp_path, files)).labels == ["a", "b", "c"]


def test_brace_ranges(tmp_path):
    source = shards(tmp_path, lambda n: {"label": PETS[n]})
    write_archive(source / "00002.tar", named("other.png"))
    assert read(f"{source}/{{00000..00001}}.tar").labels == PETS
    with pytest.raises(InputError, match=r"00003\.tar does not exist"):
        read(f"{source}/{{00000..00003}}.tar")


def test_no_group_is_written_to_the_folder(ingest, tmp_path):
    source = shards(tmp_path / "set", lambda n: {"label": PETS[n], "who": f"SECRET{n // 2}"})
    for decoded in (6, 0):
        stored = ingest(source, "--group-column", "who")
        assert stored.arrays["group"].tolist() == [0, 0, 2, 2, 4, 4] and stored.counts["decoded"] == decoded
    listings = [gzip.decompress(file.read_bytes()) for file in stored.out.glob("cache/listings/*/*")]
    assert len(listings) == 2 and b"SECRET" not in b"".join(listings)


@pytest.mark.parametrize("pattern, status", [(r"(\d)\.input", 0), ("(nothing)", 2)])
def test_patients_are_groups_again_without_a_pattern(ingest, tmp_path, pattern, status):
    source = shards(tmp_path / "set", lambda n: {"label": PETS[n], "patient_id": f"p{'001223'[n]}"})
    (source / "00001.tar").rename(tmp_path / "late.tar")
    ingest(source)
    (tmp_path / "late.tar").rename(source / "00001.tar")
    ingest(source, "--group-pattern", pattern, status=status)
    assert ingest(source).arrays["group"].tolist() == [0, 0, 2, 3, 3, 5]


def test_a_refused_shard_is_read_as_the_remedy_says(ingest, tmp_path):
    labels = [*PETS[:5], "cat|dog"]
    source = shards(tmp_path / "set", lambda n: {"label": labels[n]})
    (source / "00001.tar").rename(tmp_path / "late.tar")
    ingest(source)
    (tmp_path / "late.tar").rename(source / "00001.tar")
    assert "--similar-labels keep" in ingest(source, status=2)
    assert ingest(source, "--similar-labels", "keep").labels == labels


def test_tiny_imagenet(ingest, tmp_path):
    train = [f"train/n0{kind}/images/n0{kind}_{n}.JPEG" for kind in (1, 2) for n in range(2)]
    files = named(*train, "val/images/val_0.JPEG", "val/images/val_1.JPEG", "test/images/test_0.JPEG")
    files |= {"val/val_annotations.txt": "val_0.JPEG\tn02\t0\t1\t9\t8\nval_1.JPEG\tn01\t2\t3\t7\t6\n"}
    root = write_folder(tmp_path / "tiny", files | {"wnids.txt": "n01\nn02\n"})
    stored = ingest(root, "--labels", root / "val/val_annotations.txt", "--label-column", 2)
    assert stored.labels == ["n01", "n01", "n02", "n02", "n02", "n01"] and stored.counts["unlabeled"] == 1
    assert stored.arrays["splits"][stored.arrays["split"]].tolist() == ["train"] * 4 + ["val"] * 2


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_every_compression_of_zip(ingest, tmp_path, files, method):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    assert (ingest(tmp_path / "all.zip").features == rows_of(files)).all()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_form_of_tar_with_long_names(ingest, tmp_path, form):
    files = collection(classes=["c" * 80, "é" * 30])
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz", format=form) as archive:
        archive.add(write_folder(tmp_path / "all", files), "")
    stored = ingest(tmp_path / "all.tar.gz")
    assert stored.ids == sorted(files) and (stored.features == rows_of(files)).all()


def test_a_tar_with_a_damaged_header_is_refused(tmp_path, files):
    archive = write_archive(tmp_path / "all.tar", files)
    with tarfile.open(archive) as listed:
        at = listed.getmembers()[-1].offset
    whole = archive.read_bytes()
    for content in (whole[:at], whole[: at + 100], whole[:at] + b"x" + whole[at + 1 :]):
        archive.write_bytes(content)
        with pytest.raises(InputError, match="damaged or cut short"):
            read(archive)


KILLED_WHILE_LISTED = """
import os, sys
from dr_dask.options.job import Job
from dr_dask.sources.source import open_source
with open_source(Job(source=sys.argv[1])):
    os.kill(os.getpid(), 9)
"""


def test_a_kill_leaves_no_temporary_file(tmp_path, files):
    (temporary := tmp_path / "tmp").mkdir()
    command = [sys.executable, "-c", KILLED_WHILE_LISTED, write_archive(tmp_path / "all.tar", files)]
    assert subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}).returncode == -signal.SIGKILL
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    "name, words",
    [("train.tfrecord-00000-of-00002", "TensorFlow"), ("db/data.mdb", "LMDB"), ("e.pt", "safetensors")],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, words):
    write_folder(tmp_path, {name: b"\x80\x02 bytes"})
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=words):
            read(source)


@pytest.mark.parametrize("stem", ["{pet}", "img"])
@pytest.mark.parametrize("companion", ["txt", "json", "cls"])
def test_numbered_pictures_beside_a_note_on_their_folder_are_rows(ingest, tmp_path, stem, companion):
    stems = {pet: f"{pet}/{stem.format(pet=pet)}" for pet in ("cat", "dog")}
    paths = [f"{start}.{n}.png" for start in stems.values() for n in range(3)]
    notes = {
        f"{start}.{companion}": json.dumps({"label": pet}) if companion == "json" else pet
        for pet, start in stems.items()
    }
    stored = ingest(write_folder(tmp_path / "in", named(*paths) | notes))
    assert stored.ids == paths and stored.labels == sorted(PETS)


def test_numbered_pictures_of_captioned_samples_are_refused(refused, tmp_path):
    paths = [f"s{n}.{view}.png" for n in range(3) for view in range(2)]
    source = write_folder(tmp_path, named(*paths) | {f"s{n}.txt": "a caption" for n in range(3)})
    assert "'s0.1.png' seems to be a mask or second picture of 's0.0.png'" in refused(source)


def test_a_refusal_of_shards_names_its_cause_again(ingest, tmp_path):
    source = shards(tmp_path / "in", lambda n: {"kind": PETS[n], "coat": ["plain", "tabby"][n // 2 % 2]})
    ingest(source, "--label-column", "kind")  # A refusal keeps no listing in a new folder.
    first, second = (ingest(source, "--label-column", "knid", status=2).splitlines()[-1] for _ in range(2))
    assert "'kind'" in first and second == first
