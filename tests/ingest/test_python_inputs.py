"""What a Python caller gives: labels of any type, DataFrames, tensors, PIL images and queries."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dr_dask
from dr_dask.options.job import Job
from dr_dask.sources.queries import Reader
from dr_dask.sources.source import open_source
from tests.images.samples import saved, scene, tiff
from tests.ingest.making import Stored, write_folder

ROWS = np.random.default_rng(0).normal(size=(6, 4))
NUMBERS = np.arange(6) % 2


@pytest.mark.parametrize(
    ("labels", "dtype", "texts"),
    [
        (NUMBERS.tolist(), "int64", "0 1"),
        (NUMBERS.astype(np.uint8)[:, None], "uint8", "0 1"),
        (NUMBERS == 1, "bool", "False True"),
        (np.float32(NUMBERS / 10), "float32", "0 0.1"),
        (pd.Series(NUMBERS, dtype="category"), "int64", "0 1"),
        (pd.Series([0, None] * 3, dtype="Int64"), "int64", "0 "),
        (pd.Series(["0", None] * 3, dtype="string"), "str", "0 "),
        ([7, None] * 3, "int64", "7 "),
    ],
)
def test_labels_keep_their_type(labels, dtype, texts):
    with open_source(Job(), ROWS, labels, need_labels=False) as source:
        assert (source.labels.dtype, list(source.labels.texts())) == (dtype, texts.split(" ") * 3)


def test_a_frame_s_index_gives_the_ids_and_its_columns_are_remembered(tmp_path):
    frame = pd.DataFrame(ROWS, list("uvwxyz"), list("abcd"))
    for given in (frame, frame.set_axis(range(10, 16))):
        dr_dask.ingest(given, tmp_path / "out", labels=NUMBERS)
        stored = Stored(tmp_path / "out")
        assert stored.ids == list(map(str, given.index)) and stored.recipe["label_dtype"] == "int64"
    assert (Reader(stored.recipe)(frame.iloc[:, ::-1]) == ROWS).all()
    assert (Reader(stored.recipe)(frame.iloc[2, ::-1]) == ROWS[2:3]).all()
    with pytest.raises(dr_dask.InputError, match="'kind' do not hold numbers"):
        dr_dask.ingest(frame.assign(kind="cat"), tmp_path / "out")


@pytest.mark.slow
def test_tensors_of_any_floating_type(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        rows = torch.tensor(ROWS, dtype=dtype, requires_grad=True)
        dr_dask.ingest(rows, tmp_path / "out", labels=torch.tensor(NUMBERS))
        stored = Stored(tmp_path / "out")
        assert stored.features.tolist() == rows.tolist() and stored.recipe["label_dtype"] == "int64"
        save_file({"embeddings": rows.detach()}, tmp_path / "x.safetensors")
        for queries in (list(rows), tmp_path / "x.safetensors"):
            assert Reader(stored.recipe)(queries).tolist() == rows.tolist()


@pytest.fixture
def mixed(tmp_path):
    """Pictures of several sizes and modes, one of them turned by its EXIF block."""
    exif = Image.Exif()
    exif[274] = 6
    files = {
        "a/0.png": saved(scene().resize((64, 48)), "PNG"),
        "a/1.png": saved(scene().convert("P"), "PNG"),
        "b/2.png": saved(scene(), "PNG", exif=exif),
        "b/3.png": saved(scene().resize((40, 50)).convert("L"), "PNG"),
        "b/4.tif": tiff(np.arange(900, dtype=np.uint16).reshape(30, 30)),
    }
    return [write_folder(tmp_path / "in", files) / name for name in files]


@pytest.mark.parametrize("options", [[], ["--color", "--normalize", "--size", "12x10", "--resize", "pad"]])
def test_queries_of_pictures_are_the_stored_rows(ingest, mixed, tmp_path, options):
    stored = ingest(tmp_path / "in", *options)
    read, opened = Reader(stored.recipe), list(map(Image.open, mixed))
    for queries in (mixed, list(map(str, mixed)), opened, tmp_path / "in"):
        assert read(queries).tobytes() == stored.features.tobytes()
    for row in (0, 3):
        image = np.asarray(opened[row])
        for query in (mixed[row], opened[row], image, image[None], [image]):
            assert read(query).tolist() == stored.features[[row]].tolist()
    mixed[0].write_bytes(b"")
    with pytest.raises(dr_dask.InputError, match=r"0\.png' is unreadable"):
        read(mixed)


def test_one_picture_given_to_predict_is_one_query(ingest, mixed, tmp_path):
    model, opened = ingest(tmp_path / "in", "--dims", 3, command="reduce").out, list(map(Image.open, mixed))
    for queries, neighbors in ((opened[0], [0]), (np.asarray(opened[0]), [0]), (opened[1:4], [1, 2, 3])):
        found = dr_dask.predict(model, queries, tmp_path / "found").predictions
        assert [int(id[2]) for id in found["neighbor"]] == neighbors and found["distance"].max() < 1e-3


def test_queries_of_a_table_are_filled_and_scaled_as_its_rows_were(ingest, tmp_path):
    frame = pd.DataFrame(ROWS.round(2), columns=list("abcd")).assign(label=list("xy") * 3)
    frame.loc[1, "c"] = np.nan
    frame.to_csv(tmp_path / "table.csv", index=False)
    stored = ingest(tmp_path / "table.csv", "--missing", "mean", "--normalize")
    for queries in (frame.iloc[:, ::-1], frame.iloc[:, :4].to_numpy(), tmp_path / "table.csv"):
        assert Reader(stored.recipe)(queries).tobytes() == stored.features.tobytes()


@pytest.mark.parametrize("scale", [1e-320, 1e-170, 1e170, 1e307])
def test_rows_of_any_size_are_normalized(scale):
    read = Reader({"features": 2, "normalize": True})
    np.testing.assert_allclose(read(np.array([3.0, -4.0]) * scale), [[0.6, -0.8]], rtol=1e-14)


@pytest.mark.parametrize(
    ("queries", "words"),
    [
        (ROWS[:, :3], "3 features"),
        (ROWS[0, :3], "3 features"),
        ([[1, 2, np.inf, 4]], "inf in row 0, feature 2"),
        (ROWS * 1j, "not real numbers"),
        (scene(), "needs 4"),
        ("nowhere.png", "does not exist"),
    ],
)
def test_queries_that_do_not_fit(queries, words):
    with pytest.raises(dr_dask.InputError, match=words):
        Reader({"kind": "array", "features": 4, "normalize": False, "image_shape": None})(queries)
