"""Every kind of source on a real S3 server, in a network namespace of its own."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from pyarrow import feather

from dr_dask.store.location import Location
from tests.ingest.making import Stored, collection, rows_of, write_archive, write_folder
from tests.operations import servers
from tests.support import COMMAND

pytestmark = pytest.mark.slow

FILES = collection()
ROWS, LABELS = rows_of(FILES), [path[:3] for path in sorted(FILES)]


def upload(folder):
    for file in folder.rglob("*"):
        if file.is_file():
            Location(f"s3://bucket/{file.relative_to(folder)}").write_bytes(file.read_bytes())


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    servers.need("ip", "ss", "weed", modules=["obstore", "boto3"])
    folder = tmp_path_factory.mktemp("bucket")
    write_folder(folder / "photos", FILES | {"list.txt": "\n".join(FILES)})
    for name in ("all.zip", "all.tar.gz"):
        write_archive(folder / name, FILES)
    cells = pa.table({"png": [FILES[path] for path in sorted(FILES)], "label": LABELS})
    (folder / "repo").mkdir()
    pq.write_table(cells[:7], folder / "repo/part-0.parquet", row_group_size=3)
    feather.write_feather(cells[7:], folder / "repo/part-1.arrow", chunksize=2)
    np.savez(folder / "all.npz", features=ROWS, labels=LABELS)
    zarr.save_group(folder / "all.zarr", features=ROWS, labels=np.array(LABELS, np.dtypes.StringDType()))
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_dataset("x", data=ROWS, chunks=(5, 100), compression="gzip")
        file["y"] = LABELS
    with tempfile.TemporaryDirectory() as short, servers.Host(Path(short), **servers.S3_ENV) as hub:
        servers.make_bridge(hub)
        servers.start_s3(hub)
        hub.call(upload, folder)
        yield hub


@pytest.mark.parametrize(
    "source",
    ["photos/*/*.png", "photos/list.txt", "repo", "all.zip", "all.tar.gz", "all.npz", "all.zarr", "all.h5"],
)
def test_a_source_on_s3(hub, tmp_path, source):
    hub.run(*COMMAND, "ingest", f"s3://bucket/{source}", "--out", tmp_path / "out", "--workers", 1)
    stored = Stored(tmp_path / "out")
    assert (stored.features == ROWS).all() and stored.labels == LABELS
