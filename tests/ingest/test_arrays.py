"""Arrays in files and in memory."""

import gzip
import shutil
import struct

import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from PIL import Image
from safetensors.numpy import save_file
from sklearn.preprocessing import normalize

import dr_dask
from dr_dask.errors import InputError
from tests.ingest.making import Stored, saved, write_folder

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 6, 5), np.uint8)
LABELS = np.arange(30) % 3
TEXTS = LABELS.astype(str).tolist()


def npy(folder, images=IMAGES, labels=LABELS):
    np.save(folder / "x.npy", images)
    np.save(folder / "y.npy", labels)
    return [folder / "x.npy", "--labels", folder / "y.npy"]


def npz(folder, save=np.savez, **arrays):
    save(folder / "x.npz", **{"images": IMAGES, "labels": LABELS} | arrays)
    return [folder / "x.npz"]


def idx(folder):
    for name, values in (("x-ubyte.gz", IMAGES), ("y-ubyte.gz", LABELS.astype(np.uint8))):
        header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
        (folder / name).write_bytes(gzip.compress(header + values.tobytes()))
    return [folder / "x-ubyte.gz", "--labels", folder / "y-ubyte.gz"]


def hdf5(folder, **options):
    with h5py.File(folder / "x.h5", "w") as x, h5py.File(folder / "y.h5", "w") as y:
        x.create_dataset("set/x", data=IMAGES, **options)
        y["y"] = LABELS.reshape(-1, 1, 1, 1)
    return [folder / "x.h5", "--labels", folder / "y.h5"]


def tensors(folder):
    save_file({"pixel_values": IMAGES, "targets": LABELS}, folder / "x.safetensors", {"format": "np"})
    return [folder / "x.safetensors"]


def zarr_group(folder, zarr_format=3):
    group = zarr.open_group(folder / "x.zarr", mode="w", zarr_format=zarr_format)
    group.create_array("features", data=IMAGES, chunks=(7, 3, 5))
    group.create_array("labels", shape=(30,), dtype=str)[:] = TEXTS
    return [folder / "x.zarr"]


FORMS = {
    "npy": npy,
    "fortran": lambda folder: npy(folder, np.asfortranarray(IMAGES), LABELS[:, None].astype(float)),
    "npz": npz,
    "compressed": lambda folder: npz(folder, np.savez_compressed, labels=LABELS.astype("S")),
    "one-hot": lambda folder: npy(folder, labels=np.eye(3)[LABELS]),
    "hdf5": hdf5,
    "chunked hdf5": lambda folder: hdf5(folder, chunks=(7, 3, 5), compression="gzip"),
    "safetensors": tensors,
    "idx": idx,
    "zarr": zarr_group,
    "zarr2": lambda folder: zarr_group(folder, 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_taken_as_it_is(ingest, tmp_path, form):
    stored = ingest(*FORMS[form](tmp_path))
    assert stored.features.dtype == np.uint8 and (stored.features == IMAGES.reshape(30, -1)).all()
    assert stored.labels == TEXTS and stored.ids == list(map(str, range(30)))
    assert stored.recipe["image_shape"] == [6, 5, 1]


@pytest.mark.parametrize("dtype", ["?", ">i2", "i8", "f2", ">f8"])
def test_values_are_kept_exactly(ingest, tmp_path, dtype):
    values = (IMAGES.reshape(30, -1) * 100.3 - 9000).round(1).astype(dtype)
    assert (ingest(*npy(tmp_path, values)).features == values).all()


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_many_blocks_with_rows_left_out_and_a_resume(ingest, tmp_path, layout):
    values = np.random.default_rng(1).integers(0, 256, (160_000, 2), np.uint8)
    labels = np.where(values[:, 0] < 20, np.nan, values[:, 1] % 2)
    source = [*npy(tmp_path, layout(values), labels), "--unlabeled", "skip"]
    stored = ingest(*source)
    assert (stored.features == values[values[:, 0] >= 20]).all()
    assert stored.ids == list(map(str, np.flatnonzero(values[:, 0] >= 20)))
    for unwritten in ("zarr.json", "row_hash/c/1", "features/c/1/0"):
        (stored.out / stored.record["data"] / unwritten).unlink()
    (stored.out / "run.json").unlink()
    resumed = ingest(*source)
    assert "resuming with 1 of 3 blocks" in resumed.log and (resumed.features == stored.features).all()


def test_an_array_is_read_again_only_when_it_changes(ingest, tmp_path):
    source = npy(tmp_path)
    ingest(*source)
    again = ingest(*source)
    assert (again.counts["decoded"], again.counts["reused"]) == (0, 30) and "tasks" not in again.log
    np.save(source[0], IMAGES[::-1])
    assert (ingest(*source).features == IMAGES[::-1].reshape(30, -1)).all()


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{label}\n" for label in TEXTS),
        "label\n" + "".join(f"{label}\n" for label in TEXTS),
        "id,label\n" + "".join(f"{row + 1},{TEXTS[row]}\n" for row in reversed(range(30))),
    ],
    ids=["bare", "headed", "numbered"],
)
def test_a_bare_array_is_labelled_by_position(ingest, tmp_path, text):
    write_folder(tmp_path, {"y.csv": text})
    assert ingest(npy(tmp_path)[0], "--labels", tmp_path / "y.csv").labels == TEXTS


def test_names_are_ids_for_patterns_and_label_files(ingest, tmp_path):
    names = [f"p{row // 2}_{row % 5}.png" for row in range(30)]
    source = npz(tmp_path, names=names)
    stored = ingest(*source, "--label-pattern", r"_(\d)", "--group-pattern", r"p(\d+)")
    assert stored.ids == names and stored.labels == [name[-5] for name in names]
    assert stored.arrays["group"].tolist() == [row - row % 2 for row in range(30)]
    write_folder(tmp_path, {"y.csv": "id,label\n" + "".join(f"{n[:-4]},{n[1]}\n" for n in sorted(names))})
    assert ingest(*source, "--labels", tmp_path / "y.csv").labels == [name[1] for name in names]


@pytest.mark.parametrize("channels_first", [False, True])
def test_size_resizes_an_arrays_images(ingest, tmp_path, channels_first):
    images = np.random.default_rng(2).integers(0, 256, (30, 12, 10, 3), np.uint8)
    source = npy(tmp_path, images.transpose(0, 3, 1, 2) if channels_first else images)
    expected = [np.asarray(Image.fromarray(image).resize((5, 4), Image.BICUBIC)).ravel() for image in images]
    stored = ingest(*source, "--size", "5x4", "--color")
    assert np.abs(stored.features - np.array(expected, int)).max() <= 1 and stored.labels == TEXTS


def test_normalize(ingest, tmp_path):
    values = np.random.default_rng(3).normal(size=(30, 4))
    values[0], values[1], values[2] = 0, [0.0, 3, 4, 0], [-0.0, 6e200, 8e200, 0]
    stored = ingest(*npy(tmp_path, values), "--normalize")
    np.testing.assert_allclose(stored.features[3:], normalize(values[3:]), rtol=1e-14)
    np.testing.assert_allclose(stored.features[:3], [[0] * 4, [0, 0.6, 0.8, 0], [0, 0.6, 0.8, 0]])
    pixels = ingest(*npy(tmp_path), "--normalize").features
    assert pixels.dtype == np.float32 and np.allclose(pixels, normalize(IMAGES.reshape(30, -1)))


def test_a_model_of_an_array_takes_image_files_but_not_other_rows(ingest, tmp_path):
    fitted = ingest(*npy(tmp_path), "--dims", 2, command="reduce")
    again = ["--model", fitted.out]
    new = write_folder(tmp_path / "new", {"one.png": saved(IMAGES[7])})
    assert (ingest(new, *again, out="new-out", command="reduce").features == IMAGES[7].ravel()).all()
    for rows, need in ((IMAGES[:, 0], "needs 30"), (IMAGES.transpose(0, 2, 1), "needs (6, 5)")):
        assert need in ingest(npy(tmp_path, rows)[0], *again, out="other", command="reduce", status=2)


def test_arrays_that_cannot_serve(ingest, refused, photos, tmp_path):
    assert "29 labels for 30 rows" in refused(*npy(tmp_path, labels=LABELS[1:]))
    assert "several labels" in refused(*npy(tmp_path, labels=1 - np.eye(3)[LABELS]))
    assert "argmax" in refused(*npy(tmp_path, labels=np.eye(3)[LABELS] / 2))
    assert "shape (30,)" in refused(*npy(tmp_path, LABELS))
    assert "not real numbers" in refused(*npy(tmp_path, IMAGES * 1j))
    assert "need images" in refused(*npy(tmp_path, IMAGES[:, 0]), "--size", 8)
    assert "pickled" in refused(*npz(tmp_path, labels=LABELS.astype(object)))
    assert "only an array is labelled by position" in refused(photos, *npy(tmp_path)[1:])
    holed = IMAGES.astype(float)
    holed[17, 1, 2] = np.nan
    assert "nan in row 17, feature 7" in ingest(*npy(tmp_path, holed), status=2)
    source = npy(tmp_path)
    source[0].write_bytes(source[0].read_bytes()[:-1])
    assert "shorter than its header says" in ingest(*source, status=2)


@pytest.fixture
def from_python(client, tmp_path):
    def run(data, labels=LABELS, **options):
        dr_dask.ingest(data, tmp_path / "out", labels=labels, cluster=client.scheduler.address, **options)
        return Stored(tmp_path / "out")

    return run


HELD = {
    "numpy": lambda _: IMAGES,
    "lists": lambda _: IMAGES.tolist(),
    "dask": lambda _: da.from_array(IMAGES, chunks=(7, 4, 5)),
    "dask of unknown length": lambda _: da.from_array(IMAGES, 7)[da.ones(30, dtype=bool, chunks=7)],
    "zarr in memory": lambda _: zarr.create_array({}, data=IMAGES),
    "zarr on disk": lambda folder: zarr.open_group(zarr_group(folder)[0])["features"],
}


@pytest.mark.parametrize("kind", HELD)
def test_arrays_from_python(from_python, tmp_path, kind):
    stored = from_python(HELD[kind](tmp_path), da.from_array(LABELS) if "dask" in kind else TEXTS)
    assert (stored.features == IMAGES.reshape(30, -1)).all() and stored.labels == TEXTS


def test_a_dask_array_is_known_by_its_values(from_python, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=IMAGES)
    lazy = da.from_zarr(str(tmp_path / "x.zarr"))
    from_python(lazy)
    assert from_python(IMAGES).counts["reused"] == 30
    shutil.rmtree(tmp_path / "x.zarr")
    zarr.create_array(tmp_path / "x.zarr", data=IMAGES[::-1])
    assert (from_python(lazy).features == IMAGES[::-1].reshape(30, -1)).all()


def test_float_images_from_python_are_resized_through_their_own_range(from_python):
    images = IMAGES / 255
    images[0, 0, :2] = 0, 1
    stored = from_python(images, size="5x6")
    assert (
        stored.recipe["range"] == [0, 1] and (stored.features == (images * 255).round().reshape(30, -1)).all()
    )
    with pytest.raises(InputError, match="one shape"):
        from_python([[1, 2], [3]])


def test_runs_of_blocks_hold_the_rows_that_are_kept_of_each_shard(ingest, tmp_path, monkeypatch):
    monkeypatch.setattr("dr_dask.store.arrays.CHUNK_BYTES", 2 * 3 * 8)
    monkeypatch.setattr("dr_dask.stages.ingest.array_rows.MANY_BLOCKS", 5)
    monkeypatch.setattr("dr_dask.stages.ingest.selection.STEP", 16)
    random = np.random.default_rng(0)
    rows, label = random.normal(size=(200, 3)), random.choice([0, 1, np.nan], 200)
    label[50:90] = np.nan
    (tmp_path / "shards").mkdir()
    for number, shard in enumerate(np.split(rows, [7, 60, 80, 150])):
        np.save(tmp_path / f"shards/part-{number}.npy", shard)
    np.save(tmp_path / "labels.npy", label)
    stored = ingest(tmp_path / "shards", "--labels", tmp_path / "labels.npy", "--unlabeled", "skip")
    kept = np.flatnonzero(~np.isnan(label))
    assert stored.ids == list(map(str, kept)) and np.array_equal(stored.features, rows[kept])
    assert stored.labels == [str(int(one)) for one in label[kept]]
