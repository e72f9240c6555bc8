"""Files of several arrays, shards, and arrays that are chunked by column."""

import collections
import sys

import dask.array as da
import h5py
import numpy as np
import pytest
import zarr

import dr_dask
from dr_dask.errors import DrDaskError, InputError
from dr_dask.options.job import Job
from dr_dask.sources.source import open_source
from tests.ingest.making import Stored

ROWS = np.random.default_rng(0).normal(size=(24, 5)).astype(np.float32)
PETS = np.array(["cat", "dog", "fox"] * 8)
PATHS = np.array([f"{n}.jpg" for n in range(24)])
SPLITS = {"test": slice(20, 24), "train": slice(14), "val": slice(14, 20)}


def read(path, **options):
    """The rows, ids, labels and splits."""
    with open_source(Job(source=str(path), **options), need_labels=False) as source:
        rows = np.concatenate([block for shard in source.items.shards for block in shard.array.blocks()])
        splits = source.labels.splits and list(source.labels.splits.texts())
        return rows.tolist(), list(source.items.ids()), list(source.labels.texts()), splits


def npz(path, arrays):
    np.savez(path / "x.npz", **arrays)
    return path / "x.npz"


def hdf5(path, arrays):
    with h5py.File(path / "x.h5", "w") as file:
        for name, values in arrays.items():
            file[name] = values.astype(object) if values.dtype.kind == "U" else values
    return path / "x.h5"


@pytest.mark.parametrize("write", [npz, hdf5])
@pytest.mark.parametrize(
    ("rows", "labels"),
    [("{}_images", "{}_labels"), ("X_{}", "y_{}"), ("x{}", "y{}"), ("{}/data", "{}/target")],
)
def test_splits_follow_the_training_rows(tmp_path, write, rows, labels):
    arrays = {rows.format(name): ROWS[part] for name, part in SPLITS.items()}
    arrays |= {labels.format(name): PETS[part] for name, part in SPLITS.items() if name != "test"}
    found, _, texts, splits = read(write(tmp_path, arrays))
    assert (found, texts) == (ROWS.tolist(), [*PETS[:20], "", "", "", ""])
    assert splits == ["train"] * 14 + ["val"] * 6 + ["test"] * 4
    assert read(write(tmp_path, arrays), key=rows.format("val"))[::2] == (
        ROWS[14:20].tolist(),
        list(PETS[14:20]),
    )


@pytest.mark.parametrize("write", [npz, hdf5])
@pytest.mark.parametrize(
    "arrays",
    [
        {"arr_0": ROWS, "arr_1": PETS},
        {"emb": ROWS, "species": PETS, "paths": PATHS, "weight": ROWS[:, 0], "fold": np.arange(24) % 2},
        {
            "features": ROWS,
            "boxes": ROWS[:, :4],
            "label": PETS,
            "classes": PETS[:3],
            "year": np.arange(24) % 2,
        },
    ],
)
def test_arrays_under_any_name(tmp_path, write, arrays):
    ids = list(PATHS) if "paths" in arrays else list(map(str, range(24)))
    assert read(write(tmp_path, arrays)) == (ROWS.tolist(), ids, list(PETS), None)


def test_several_readings_are_listed_and_the_flags_settle_them(tmp_path):
    path = npz(
        tmp_path, {"image": ROWS, "text": ROWS[:, :3], "fine_labels": PETS, "coarse_labels": PETS == "cat"}
    )
    with pytest.raises(InputError, match=r"'image' \(24, 5\), 'text' \(24, 3\).*--key"):
        read(path)
    with pytest.raises(InputError, match=r"'fine_labels' \('cat', 'dog', 'fox'\).*--label-column"):
        read(path, key="text")
    with pytest.raises(InputError, match="names no array"):
        read(path, key="sound")
    assert read(path, key="text", label_column="fine_labels")[::2] == (ROWS[:, :3].tolist(), list(PETS))
    assert read(path, key="text", label_column="none")[2] == [""] * 24


def test_a_pickle_is_refused_only_where_it_is_needed(tmp_path):
    assert read(npz(tmp_path, {"x": ROWS, "settings": np.array({"a": 1})}))[0] == ROWS.tolist()
    with pytest.raises(InputError, match="pickled"):
        read(npz(tmp_path, {"x": ROWS.astype(object)}))


def test_hdf5_that_cannot_serve(tmp_path, monkeypatch):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", ROWS.shape, ROWS.dtype, chunks=(4, 5))[:16] = ROWS[:16]
    with pytest.raises(DrDaskError, match="8 of 24 rows"):
        read(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="download it again"):
        read(path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"\.\[hdf5\]"):
        read(path)


@pytest.mark.parametrize("options", [[], ["--normalize"]])
def test_shards_are_read_in_natural_order_and_again_only_if_changed(ingest, tmp_path, options):
    (folder := tmp_path / "shards").mkdir()

    def write(*numbers):
        for n in numbers:
            np.savez_compressed(
                folder / f"part-{n}.npz", x=ROWS[2 * n : 2 * n + 2], y=PETS[2 * n : 2 * n + 2]
            )

    write(0, *range(2, 12))
    ingest(folder, *options)
    write(1, 7)
    stored = ingest(folder, *options)
    assert (stored.counts["decoded"], stored.counts["reused"]) == (4, 20)
    ingest(npz(tmp_path, {"x": ROWS, "y": PETS}), *options, out="whole").assert_equal(stored)


def test_shards_with_files_of_labels(tmp_path):
    for name, part in SPLITS.items():
        np.save(tmp_path / f"x_{name}.npy", ROWS[part])
        np.save(tmp_path / f"y_{name}.npy", PETS[part])
        (tmp_path / f"y_{name}.txt").write_text("\n".join(PETS[part]))
    for source, kind in (
        (tmp_path, "npy"),
        (tmp_path / "x_*.npy", "txt"),
        (tmp_path / "x_{test,train,val}.npy", "npy"),
    ):
        rows, _, texts, splits = read(source, labels=str(tmp_path / f"y_*.{kind}"))
        assert (rows, texts, splits) == (
            ROWS.tolist(),
            list(PETS),
            ["train"] * 14 + ["val"] * 6 + ["test"] * 4,
        )
        with pytest.raises(InputError, match="in their order"):
            read(source, labels=[str(tmp_path / f"y_{name}.{kind}") for name in SPLITS])


def test_folders_of_samples_are_not_taken_for_shards(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "0.npy", ROWS)
    with pytest.raises(InputError, match="unlike folders"):
        read(tmp_path)
    assert len(read(tmp_path / "*/*.npy")[0]) == 48


@pytest.fixture
def wide(monkeypatch):
    """Many blocks of rows. So small a job runs in this process, where blocks are made small."""
    for limit in ("sources.arrays.lazy.BLOCK_BYTES", "sources.arrays.tiled.BLOCK_BYTES"):
        monkeypatch.setattr(f"dr_dask.{limit}", 4096)
    monkeypatch.setattr("dr_dask.store.arrays.CHUNK_BYTES", 1024)
    return np.random.default_rng(1).integers(0, 256, (200, 9, 12), np.uint8)


@pytest.mark.parametrize(
    ("chunks", "size"), [((200, 2, 5), None), ((70, 9, 1), None), ((200, 2, 5), 4), ((120, 9, 12), None)]
)
def test_each_chunk_is_decoded_once(tmp_path, monkeypatch, wide, chunks, size):
    zarr.create_array(tmp_path / "x.zarr", data=wide, chunks=chunks, compressors=None)
    reads, get = collections.Counter(), zarr.storage.LocalStore.get

    def counted(store, key, *arguments, **options):
        reads[key] += store.root.name == "x.zarr" and key.startswith("c/")
        return get(store, key, *arguments, **options)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    dr_dask.ingest(tmp_path / "x.zarr", tmp_path / "out", size=size)
    assert max(reads.values()) == 1
    assert size or (Stored(tmp_path / "out").features == wide.reshape(200, -1)).all()


def test_other_arrays_by_column_give_the_same_rows(tmp_path, wide):
    np.savez_compressed(tmp_path / "x.npz", x=np.asfortranarray(wide))
    for source in (da.from_array(wide, (200, 2, 5), name=False), tmp_path / "x.npz"):
        dr_dask.ingest(source, tmp_path / "out")
        assert (Stored(tmp_path / "out").features == wide.reshape(200, -1)).all()
