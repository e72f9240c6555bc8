"""Inputs with a part that could pass for rows, labels or values, and is none."""

import numpy as np
import pandas as pd
import pytest
import zarr

import dr_dask
from tests.ingest.making import Stored, named, read, write_archive, write_folder
from tests.tables import samples

VALUES = np.arange(1, 73, dtype="i2").reshape(24, 3)


@pytest.mark.parametrize(
    ("picture", "mask", "folder"),
    [
        ("images/pug_{}.jpg", "annotations/trimaps/pug_{}.png", "annotations"),
        ("Input/ISIC_{}.jpg", "Task1_GroundTruth/ISIC_{}_segmentation.png", "Task1_GroundTruth"),
        ("Original/{}.png", "Ground Truth/{}.png", "Ground Truth"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", "SegmentationClass"),
        ("train/a{}.jpg", "train_masks/a{}_mask.gif", "train_masks"),
    ],
)
def test_a_folder_of_masks_is_no_class(tmp_path, picture, mask, folder):
    write_folder(tmp_path, named(*(form.format(n) for form in (picture, mask) for n in range(4))))
    with pytest.raises(dr_dask.InputError, match=f"--exclude '?{folder}"):
        read(tmp_path)
    assert read(tmp_path, exclude=[folder], label_column="none").ids == [picture.format(n) for n in range(4)]


@pytest.mark.parametrize("classes", [("face", "with_mask"), ("bottles", "cans", "wine labels")])
def test_classes_may_be_named_like_masks(tmp_path, classes):
    write_folder(tmp_path, named(*(f"{name}/{n}.png" for name in classes for n in range(4))))
    assert read(tmp_path).labels == [name for name in classes for _ in range(4)]


def test_metadata_in_parquet_labels_the_images_beside_it(tmp_path):
    files = named("0.png", "1.png", "2.png", "3.png")
    write_folder(tmp_path, files)
    pd.DataFrame({"file_name": list(files), "label": list("abba")}).to_parquet(tmp_path / "metadata.parquet")
    assert read(tmp_path).labels == list("abba")


def test_a_last_column_of_one_remark_is_neither_label_nor_feature(tmp_path):
    rows = [[n / 7, n * n / 3, n % 3, "ok"] for n in range(24)]
    path = samples.save(tmp_path / "t.csv", [["a", "b", "kind", "Remarks"], *rows])
    assert "'kind'" in samples.refusal(path)
    found = samples.read(path, label_column="kind")
    assert (found.names, found.labels) == (["a", "b"], ["0", "1", "2"] * 8)


@pytest.mark.parametrize("remark", ["", "none"])
def test_a_column_without_values_is_no_feature(tmp_path, remark):
    rows = [[*row, remark] for row in samples.ROWS]
    samples.assert_clean(
        samples.read(samples.save(tmp_path / "t.csv", [[*samples.HEADER, "Remarks"], *rows]))
    )


@pytest.mark.parametrize("apart", [False, True])
def test_a_lost_chunk_of_labels_is_no_class(ingest, tmp_path, apart):
    zarr.open_group(tmp_path / "x.zarr").create_array("features", data=VALUES)
    labels = tmp_path / ("y.zarr" if apart else "x.zarr/labels")
    zarr.create_array(labels, data=np.arange(24) // 8, chunks=(8,))
    source = [tmp_path / "x.zarr", *(["--labels", labels] if apart else [])]
    assert "labels of 8 rows have no stored chunk" in ingest(*source, status=2)
    assert ingest(*source, "--absent-chunks", "fill").labels == list("0" * 8 + "1" * 8 + "2" * 8)


def test_labels_along_another_axis_are_not_ignored(refused, tmp_path):
    np.savez(tmp_path / "x.npz", values=VALUES.T, label=np.arange(24) % 2)
    assert "3 rows, and labels of the shape (24,)" in refused(tmp_path / "x.npz")


def test_a_zarr_array_in_any_store_is_unpacked_and_checked(tmp_path):
    array = zarr.create_array({}, data=VALUES, chunks=(8, 3), attributes={"scale_factor": 0.5})
    dr_dask.ingest(array, tmp_path / "out")
    assert (Stored(tmp_path / "out").features == VALUES / 2).all()
    array[8:16] = 0
    with pytest.raises(dr_dask.InputError, match="2 of its 3 chunks"):
        dr_dask.ingest(array, tmp_path / "other")


def test_labels_in_an_archives_metadata_are_not_passed_over(dr, tmp_path):
    files = named(*(f"{number}.png" for number in range(8)))
    lines = "".join(f"{name},{'ab'[number % 2]},{number // 4}\n" for number, name in enumerate(files))
    (tmp_path / "metadata.csv").write_text(f"file_name,kind,fold\n{lines}")
    write_archive(tmp_path / "set.zip", files | {"metadata.csv": (tmp_path / "metadata.csv").read_bytes()})
    run = ["run", tmp_path / "set.zip", "--out", tmp_path / "out", "--methods", "none", "--no-audit"]
    assert "--labels" in dr(*run, status=2).stderr
    assert "a (4), b (4)" in dr(*run, "--labels", tmp_path / "metadata.csv").stdout
