"""Collections as Hugging Face, WebDataset and img2dataset publish them."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from dr_dask.errors import InputError
from dr_dask.sources.files import cell_reading, reader
from tests.ingest.making import collection, named, read, rows_of, write_archive, write_folder

FILES = collection()
PETS = [path[:3] for path in FILES]
CODES = [("cat", "dog", "eel").index(pet) for pet in PETS]
CELLS = [{"bytes": content, "path": None} for content in FILES.values()]


def hub_table(rows=slice(None), **more):
    features = {"image": {"_type": "Image"}, "label": {"names": ["cat", "dog", "eel"], "_type": "ClassLabel"}}
    columns = {name: values[rows] for name, values in ({"image": CELLS, "label": CODES} | more).items()}
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def save(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


@pytest.mark.slow
def test_one_collection_gives_the_same_rows_and_accuracies_in_every_form(ingest, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    datasets, webdataset = pytest.importorskip("datasets"), pytest.importorskip("webdataset")
    files = dict(sorted(collection(each=15).items()))
    photos, pets = write_folder(tmp_path / "photos", files), [path[:3] for path in files]
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["eel", "cat", "dog"])
    )
    cells = [{"bytes": content, "path": path[4:]} for path, content in files.items()]
    table = datasets.Dataset.from_dict({"image": cells, "label": pets}, features)
    table.to_parquet(tmp_path / "one.parquet", batch_size=7)
    datasets.DatasetDict(train=table).save_to_disk(tmp_path / "saved", num_shards={"train": 2})
    for shard in range(12):
        table.shard(12, shard).to_parquet(tmp_path / f"repo/data/train-{shard:05}-of-00012.parquet")
    write_folder(tmp_path / "repo", {"README.md": "# Pets"} | named("banner.png"))
    paths = [str(photos / path) for path in files]
    datasets.Dataset.from_dict({"image": paths, "label": pets}, features).to_parquet(
        tmp_path / "paths.parquet"
    )
    (tmp_path / "tars").mkdir()
    with webdataset.ShardWriter(f"{tmp_path}/tars/pets-%06d.tar", maxcount=20, verbose=0) as writer:
        for path, content in files.items():
            writer.write({"__key__": path[4:-4], "png": content, "json": {"label": path[:3]}})
    lines = "".join(json.dumps({"file_name": path[4:], "label": path[:3]}) + "\n" for path in files)
    write_folder(
        tmp_path / "flat/train", {path[4:]: files[path] for path in files} | {"metadata.jsonl": lines}
    )

    forms = (
        "photos one.parquet paths.parquet saved repo repo/data/*.parquet tars/pets-{000000..000002}.tar flat"
    )
    accuracies = set()
    for number, form in enumerate(forms.split()):
        stored = ingest(tmp_path / form, "--methods", "none", "--folds", 3, out=f"out{number}", command="run")
        assert stored.labels == pets and (stored.features == rows_of(files)).all(), form
        accuracies.add((stored.out / "accuracy.csv").read_bytes())
    assert len(accuracies) == 1


def test_images_inside_parquet_are_the_features(ingest, tmp_path):
    stored = ingest(save(tmp_path / "set.parquet", hub_table(coarse_label=[code // 2 for code in CODES])))
    assert stored.labels == PETS and (stored.features == rows_of(FILES)).all()
    assert stored.ids == [str(row) for row in range(12)]


@pytest.mark.parametrize("form", ["parquet", "arrow"])
@pytest.mark.parametrize("large", [False, True])
def test_plain_bytes_in_parts_of_any_size(ingest, tmp_path, monkeypatch, form, large):
    monkeypatch.setattr(cell_reading, "BATCH_BYTES", 5000)
    monkeypatch.setattr(reader, "LARGE_PART_BYTES", 0 if large else 2**30)
    files = dict(sorted(collection(each=30).items()))
    kinds = pa.array([path[:3] for path in files]).dictionary_encode()
    table, path = (
        pa.table({"species": kinds, "jpg": [*files.values()][:-1] + [None]}),
        tmp_path / f"set.{form}",
    )
    save(path, table, row_group_size=50) if form == "parquet" else feather.write_feather(
        table, path, chunksize=20
    )
    stored = ingest(path)
    assert (stored.features == rows_of(files)[:-1]).all() and stored.labels == kinds.to_pylist()[:-1]
    assert list(stored.rejected) == ["89"]


def test_a_rerun_reads_only_the_new_shard(ingest, tmp_path, monkeypatch):
    save(tmp_path / "repo/part-9.parquet", hub_table(slice(8)))
    ingest(tmp_path / "repo")
    save(tmp_path / "repo/part-10.parquet", hub_table(slice(8, 12)))
    opened, real = set(), cell_reading.opened
    monkeypatch.setattr(cell_reading, "opened", lambda file: opened.add(file.name) or real(file))
    grown = ingest(tmp_path / "repo")
    assert (grown.counts["decoded"], grown.counts["reused"]) == (4, 8) and opened == {"part-10.parquet"}
    assert grown.labels == PETS and (grown.features == rows_of(FILES)).all()


@pytest.mark.parametrize("pattern", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet"])
def test_splits_are_remembered_and_one_without_labels_is_left_out(tmp_path, pattern):
    save(tmp_path / pattern.format("train"), hub_table(slice(0, 12, 2)))
    save(tmp_path / pattern.format("validation"), hub_table(slice(1, 12, 4)))
    save(tmp_path / pattern.format("test"), hub_table(slice(2), label=[-1, -1]))
    found = read(write_folder(tmp_path, {"README.md": "# Pets"}))
    assert found.splits == ["train"] * 6 + ["val"] * 3 and found.labels == PETS[::2] + PETS[1::4]


def test_tables_that_can_be_read_in_several_ways(tmp_path):
    two = save(tmp_path / "two.parquet", hub_table(mask=CELLS[::-1]))
    with pytest.raises(InputError, match=r"'image', 'mask'.*--image-column"):
        read(two)
    assert read(two, image_column="mask").labels == PETS
    both = save(tmp_path / "both.parquet", hub_table(embedding=list(np.eye(12, 5))))
    with pytest.raises(InputError, match="--image-column image or --feature-column embedding"):
        read(both)
    assert read(both, image_column="image").labels == PETS
    for subset in ("small", "large"):
        save(tmp_path / f"repo/{subset}/train-00000-of-00001.parquet", hub_table())
    with pytest.raises(InputError, match="several data sets: 'large', 'small'"):
        read(write_folder(tmp_path / "repo", {"README.md": "# Pets"}))
    assert read(tmp_path / "repo/**/*.parquet").labels == PETS * 2


def test_shards_that_each_hold_one_class(tmp_path):
    for number, pet in enumerate(PETS[::4]):
        cells = CELLS[4 * number : 4 * number + 4]
        save(tmp_path / f"sorted/{number}.parquet", pa.table({"image": cells, "species": [pet] * 4}))
        save(tmp_path / f"parted/label={pet}/0.parquet", pa.table({"image": cells}))
    assert read(tmp_path / "sorted").labels == read(tmp_path / "parted").labels == PETS


def test_pages_that_no_worker_could_hold_are_refused(ingest, tmp_path, monkeypatch):
    table = save(tmp_path / "set.parquet", hub_table())
    chunk = pq.read_metadata(table).row_group(0).column(0)
    assert 2 <= cell_reading._held_bytes(chunk) / chunk.total_uncompressed_size <= 4
    monkeypatch.setattr(cell_reading, "_held_bytes", lambda _: 1_200_000_000)
    assert "needs 2 GB per worker" in ingest(table, "--workers", 1, "--memory-limit", "1GB", status=2)


def test_a_shard_that_was_not_downloaded_stops_the_run(tmp_path):
    save(tmp_path / "train-00000-of-00002.parquet", hub_table())
    write_folder(tmp_path, {"train-00001-of-00002.parquet": "version https://git-lfs.github.com/spec/v1\n"})
    with pytest.raises(InputError, match=r"00001-of-00002\.parquet cannot be read.*git lfs pull"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv"])
def test_metadata_beside_images(tmp_path, name):
    for split, pets in (("train", ["cat", "dog"]), ("test", ["dog", "cat"])):
        rows = [{"file_name": f"{n}.png", "label": pet, "width": 32} for n, pet in enumerate(pets)]
        csv = ["file_name,label,width", *(",".join(map(str, row.values())) for row in rows)]
        lines = csv if name.endswith("csv") else map(json.dumps, rows)
        write_folder(tmp_path / split, named("0.png", "1.png") | {name: "\n".join(lines)})
    found = read(tmp_path)
    assert found.labels == ["dog", "cat", "cat", "dog"] and found.splits == ["test"] * 2 + ["train"] * 2


@pytest.mark.parametrize("write, suffix", [(write_archive, ".tar"), (write_folder, "")])
def test_the_table_beside_each_shard_of_img2dataset(tmp_path, write, suffix):
    for shard in (0, 1):
        keys = [f"{shard:05}{n:04}" for n in range(4)]
        write(tmp_path / f"{shard:05}{suffix}", named(*(f"{key}.jpg" for key in keys[:3])))
        status = ["success"] * 3 + ["failed_to_download"]
        columns = {"key": keys, "url": keys, "status": status, "label": ["a", "b", "a", "c"]}
        save(tmp_path / f"{shard:05}.parquet", pa.table(columns).take([3, 2, 0, 1]))
    assert read(tmp_path).labels == read(f"{tmp_path}/*{suffix}").labels == ["a", "b", "a"] * 2


def test_shards_of_arrays_and_of_tables_go_to_their_readers(ingest, tmp_path):
    rows = np.random.default_rng(0).normal(size=(12, 4))
    for number, part in ((9, slice(8)), (10, slice(8, 12))):
        save(
            tmp_path / f"all/{number}.parquet", pa.table({"embedding": list(rows[part]), "label": PETS[part]})
        )
        np.savez(tmp_path / f"all/{number}.npz", features=rows[part], labels=PETS[part])
    for source in (["all/*.npz"], ["all/{9..10}.parquet"], ["all", "--exclude", "*.parquet"]):
        stored = ingest(tmp_path / source[0], *source[1:])
        assert (stored.features == rows).all() and stored.labels == PETS
