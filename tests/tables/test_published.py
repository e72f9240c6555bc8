"""Labels and embeddings in the forms in which they are published."""

import json

import numpy as np
import pandas as pd
import pytest

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.labels.files import read_labels, read_mappings
from dr_dask.store.location import Location
from tests.tables.samples import labelled, read, refusal, save
from tests.tables.test_readings import EXPECTED, IMAGES, PETS, VECTORS, N, by_image, listed

FRAME = pd.DataFrame({"file": IMAGES, "label": PETS})
ONE_HOT = pd.get_dummies(FRAME, columns=["label"], prefix="", prefix_sep="", dtype=float).assign(eel=0.0)
EMBEDDED = pd.DataFrame({"name": IMAGES, "vector": list(VECTORS), "label": PETS})


def test_json_lines(tmp_path):
    rows = [
        {"file_name": image, "kind": [pet], "width": 9 + len(pet), "exif": {"a": 1}}
        for image, pet in EXPECTED
    ]
    path = save(tmp_path / "labels.jsonl", "\n\n".join(map(json.dumps, rows)))
    assert by_image(labelled(path, IMAGES)) == by_image(read_mappings(rows, Job(), "0.tar")) == EXPECTED
    with pytest.raises(InputError, match="line 2 is no JSON object"):
        labelled(save(path, '{"file": "a.png"}\n{"file": '))


def test_what_a_download_records_is_no_label():
    rows = [
        {"key": f"{i:09}", "url": f"u{i % 2}", "status": "ab"[i % 2], "error_message": None} for i in range(N)
    ]
    assert {record.label for record in read_mappings(rows, Job(), "0.tar")} == {""}


def test_a_column_for_each_class(tmp_path):
    path = tmp_path / "labels.csv"
    ONE_HOT.to_csv(path, index=False)
    assert by_image(labelled(path, IMAGES)) == EXPECTED
    ONE_HOT.assign(blurred=np.arange(N) % 2).to_csv(path, index=False)
    with pytest.raises(InputError, match="several labels"):
        labelled(path, IMAGES)
    with pytest.raises(InputError, match="row 3 has several labels"):
        labelled(path, IMAGES, label_column="cat,dog,blurred")
    assert by_image(labelled(path, IMAGES, label_column="cat,dog,fox")) == EXPECTED


def test_a_table_that_ends_in_a_column_for_each_class(tmp_path):
    pd.DataFrame(VECTORS).add_prefix("e").join(ONE_HOT.iloc[:, 1:4]).to_parquet(tmp_path / "t.parquet")
    assert "--label-column (cat,dog,fox if each is a class)" in refusal(tmp_path / "t.parquet")
    found = read(tmp_path / "t.parquet", label_column="cat,dog,fox")
    assert (found.labels, found.features.tolist()) == (PETS, VECTORS.tolist())


@pytest.mark.parametrize("line", ["{i} {image} {pet}", "{i}\t{pet}\t{image}", "{i} {pet} {image}"])
@pytest.mark.parametrize("ids", [IMAGES, None])
def test_numbered_lines(tmp_path, line, ids):
    assert by_image(labelled(listed(tmp_path, "", line), ids)) == EXPECTED


def test_one_list_numbers_the_images_and_another_labels_the_numbers(tmp_path):
    files = [listed(tmp_path, "", "9{r} {image}", "images.txt"), listed(tmp_path, "", "9{r} {pet}")]
    with pytest.raises(InputError, match="--labels once for each"):
        labelled(files[1], IMAGES)
    assert by_image(labelled(files, IMAGES)) == by_image(labelled(tmp_path, IMAGES)) == EXPECTED


@pytest.mark.parametrize("given", ["", "*.csv"])
def test_a_folder_or_glob_of_label_files(tmp_path, given):
    for name, rows in {"test": slice(30, N), "train10": slice(20, 30), "train9": slice(20)}.items():
        FRAME[rows].to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "README.txt").write_text("Labels")
    records = labelled(tmp_path / given, IMAGES)
    assert by_image(records) == EXPECTED
    assert [record.split for record in records] == ["train"] * 30 + ["test"] * 6


@pytest.mark.parametrize("line", ["{image},p{i}-{pet},{b}", "{image},{b},n-{pet}"])
def test_a_pattern_takes_the_label_from_a_cell(tmp_path, line):
    assert by_image(labelled(listed(tmp_path, "", line), IMAGES, label_pattern="-(.+)")) == EXPECTED


@pytest.mark.parametrize("cell", ["cat|dog", "cat; eel", "cat dog", "cat,dog", "['cat', 'eel']"])
def test_a_cell_with_several_labels(tmp_path, cell):
    path = save(tmp_path / "labels.csv", [("file", "label"), *EXPECTED[:3], (IMAGES[3], cell), *EXPECTED[4:]])
    with pytest.raises(InputError, match="holds several labels.*--label-pattern"):
        labelled(path, IMAGES)
    assert by_image(labelled(path, IMAGES, label_pattern=r"(\w+)")) == EXPECTED


def test_names_of_several_words_are_one_label(tmp_path):
    classes = ["dog", "hot dog", "tench, Tinca tinca", "baseball", "bat", "baseball bat", *"abcdefgh"]
    path = save(tmp_path / "labels.csv", list(zip(IMAGES, classes * 3, strict=False)))
    assert {record.label for record in labelled(path, IMAGES)} == set(classes)


def test_parquet_partitioned_by_its_label_and_split(tmp_path):
    frame = EMBEDDED.assign(split=["test"] * 6 + ["train"] * 30).replace({"label": {"fox": "freight train"}})
    frame.to_parquet(tmp_path, partition_cols=["split", "label"])
    found = read(tmp_path)
    expected = frame.set_index("name").loc[found.ids]
    assert (found.labels, found.splits) == (list(expected["label"]), list(expected["split"]))
    np.testing.assert_array_equal(found.features, np.stack(expected["vector"]))


@pytest.mark.parametrize("form", ["saved", "repository", "glob"])
def test_embeddings_from_hugging_face(tmp_path, form):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_pandas(EMBEDDED.rename(columns={"label": "pet"})).class_encode_column("pet")
    splits = datasets.DatasetDict(test=rows.select(range(24, N)), train=rows.select(range(24)))
    if form == "saved":
        splits.save_to_disk(tmp_path, num_shards={"train": 12, "test": 1})
    else:
        (tmp_path / "README.md").write_text("# Pets")
        for name, part in splits.items():
            part.to_parquet(tmp_path / f"data/{name}-00000-of-00001.parquet")
    found = read(tmp_path / "data/*.parquet" if form == "glob" else tmp_path)
    assert (found.ids, found.labels, found.splits) == (IMAGES, PETS, ["train"] * 24 + ["test"] * 12)
    np.testing.assert_array_equal(found.features, VECTORS)


def test_images_in_a_shard_are_not_read_for_its_labels(tmp_path):
    path = tmp_path / "shard.feather"
    pd.DataFrame({"image": [{"bytes": b"x"}] * N, "label": PETS, "coarse": 1}).to_feather(path)
    assert [record[:2] for record in read_labels(Location.of(path), Job())] == [(None, pet) for pet in PETS]
    assert "'image' holds records or bytes" in refusal(path)
