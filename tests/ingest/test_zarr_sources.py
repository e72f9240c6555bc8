"""Zarr as xarray packs it, as a copy leaves it, and as dr-dask stores it."""

import numpy as np
import pytest
import xarray
import zarr

import dr_dask
from dr_dask.options.job import Job
from dr_dask.sources.queries import Reader
from dr_dask.sources.source import open_source
from tests.ingest.making import Stored, named, write_folder

VALUES = np.random.default_rng(0).uniform(1, 9, (40, 6))
PIXELS = (VALUES * 25).astype(np.uint8)
PLAIN = {"kind": "array", "features": 6, "normalize": False, "image_shape": None, "unpacked": True}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "scale_factor": 0.01, "add_offset": 3, "_FillValue": -9999},
        {"dtype": "f4", "_FillValue": -1.1},
        {"dtype": "f8", "_FillValue": None, "missing_value": 1e30},
    ],
)
def test_packed_values_are_those_that_xarray_reads(tmp_path, zarr_format, encoding):
    def write(values):
        data = xarray.Dataset({"features": (("row", "band"), values)})
        data.to_zarr(tmp_path / "x.zarr", mode="w", zarr_format=zarr_format, encoding={"features": encoding})
        return tmp_path / "x.zarr"

    path = write(VALUES)
    assert (Reader(PLAIN)(path) == xarray.open_zarr(path)["features"].values).all()
    assert (Reader(PLAIN | {"unpacked": False})(path) == zarr.open(path)["features"][:]).all()
    holed = VALUES.copy()
    holed[7, 2] = np.nan
    with pytest.raises(dr_dask.InputError, match="row 7, feature 2"):
        Reader(PLAIN)(write(holed))


@pytest.mark.parametrize(
    ("layout", "lost", "rows"),
    [
        ({"chunks": (2, 6)}, "c/3/0", [6, 7]),
        ({"chunks": (2, 3)}, "c/19/1", [38, 39]),
        ({"chunks": (2, 6), "zarr_format": 2}, "3.0", [6, 7]),
        ({"chunks": (1, 3), "shards": (3, 6)}, "c/13/0", [39]),
    ],
)
def test_rows_without_a_chunk_are_found(tmp_path, layout, lost, rows):
    zarr.create_array(tmp_path / "x.zarr", data=PIXELS, **layout)
    (tmp_path / "x.zarr" / lost).unlink()
    with open_source(Job(source=str(tmp_path / "x.zarr")), need_labels=False) as source:
        assert np.flatnonzero(source.items.absent).tolist() == rows


@pytest.mark.parametrize("resized", [[], ["--size", "3x2"]])
def test_rows_without_a_chunk_are_rejects_and_each_remedy_works(ingest, tmp_path, resized):
    values = PIXELS.reshape(40, 2, 3).copy()
    values[8:12] = 0
    zarr.create_array(tmp_path / "x.zarr", data=values, chunks=(4, 2, 3), shards=(16, 2, 3))
    source = [tmp_path / "x.zarr", *resized]
    message = ingest(*source, status=1)
    assert "4 of 40 rows" in message and "--absent-chunks fill" in message and "--max-rejects" in message
    stored = ingest(*source, "--max-rejects", 4)
    assert stored.rejected == dict.fromkeys(["8", "9", "10", "11"], "it has no stored chunk")
    assert stored.counts["rejected"] == 4 and (stored.features == np.delete(PIXELS, range(8, 12), 0)).all()
    assert (ingest(*source, "--absent-chunks", "fill").features == values.reshape(40, 6)).all()


def test_columns_that_are_all_fill_reject_nothing(ingest, tmp_path):
    values = PIXELS * np.uint8([0, 0, 1, 1, 1, 1])
    zarr.create_array(tmp_path / "x.zarr", data=values, chunks=(10, 2))
    assert (ingest(tmp_path / "x.zarr").features == values).all()


def test_a_data_group_is_a_source_with_all_that_it_holds(ingest, tmp_path):
    files = named(
        *(f"set/{s}/{c}/p{n // 2}_{n}.png" for s in ("train", "val") for c in "ab" for n in range(3))
    )
    first = ingest(write_folder(tmp_path / "in", files), "--group-pattern", r"(.*p\d)", "--normalize")
    ingest(first.out / first.record["data"], out="by path").assert_equal(first)
    dr_dask.ingest(dr_dask.open(first.out).data, tmp_path / "by group")
    Stored(tmp_path / "by group").assert_equal(first)
