import io
import ntpath
import os
from pathlib import PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest

from dr_dask.errors import DamagedError
from dr_dask.secrets import redact
from dr_dask.store import arrays
from dr_dask.store.location import Location

ODD_NAMES = ["plain", "two words", "50%25 #1?.png", "a+b&c=d", "[x]*", "çà/日本.png"]


def check_files(url):
    root = Location.of(url)
    assert not root.exists() and not list(root.entries())
    for name in ODD_NAMES:
        (root / name).write_bytes(name.encode())
    assert sorted(root.files()) == sorted(ODD_NAMES)
    assert [(root / name).read_bytes().decode() for name in ODD_NAMES] == ODD_NAMES
    assert root.entry().is_folder and not (root / "pla").exists()
    with (root / "two words").open() as file:
        assert (file.seek(-5, io.SEEK_END), file.read(3), file.read()) == (4, b"wor", b"ds")

    before = (root / "plain").entry()
    with pytest.raises(KeyboardInterrupt), (root / "plain").writer() as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (root / "plain").read_bytes() == b"plain"
    (root / "plain").write_bytes(b"longer now")
    assert (root / "plain").entry()[2:] != before[2:]

    (root / "çà-too").write_bytes(b"")
    for name in ("çà", "plain", "absent", "[x]*"):
        (root / name).remove()
    assert sorted(root.files()) == sorted([*ODD_NAMES[1:4], "çà-too"])
    with pytest.raises(FileNotFoundError):
        (root / "plain").read_bytes()


def check_arrays(url):
    place, values = Location.of(url), np.arange(60.0).reshape(10, 6)
    arrays.create_array(place, values.shape, (4, 6), values.dtype, ("row", "feature"))[...] = values
    assert np.array_equal(arrays.read(place), values)
    (place / "c/1/0").remove()
    assert np.array_equal(arrays.read(place, slice(8, 10)), values[8:])
    with pytest.raises(DamagedError, match="c/1/0"):
        arrays.read(place)


def check_uncompressed_rows(url):
    place, values = Location.of(url), np.arange(60.0).reshape(10, 3, 2)
    names = ("row", "y", "x")
    arrays.create_array(place, values.shape, (4, 3, 2), values.dtype, names, compress=False)[...] = values
    assert np.array_equal(arrays.read_rows(arrays.open_array(place), 3, 10), values[3:])
    assert np.array_equal(arrays.take(place, np.array([9, 0, 5])), values[[9, 0, 5]])
    chunk = place / "c/1/0/0"
    whole = chunk.read_bytes()
    for damaged in (b"!" + whole[1:], whole[:-8], None):
        chunk.write_bytes(damaged) if damaged else chunk.remove()
        with pytest.raises(DamagedError, match="c/1/0/0"):
            arrays.take(place, np.array([5]))


@pytest.mark.parametrize("check", [check_files, check_arrays, check_uncompressed_rows])
@pytest.mark.parametrize("scheme", ["", "file://", "memory://"])
def test_every_kind_of_storage_behaves_alike(tmp_path, scheme, check):
    check(f"{scheme}{tmp_path}/place")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see ftp://ann:hunter2@host/a.zip.", "see ftp://***@host/a.zip."),
        ("ftp://ann:p@ss@host/a", "ftp://***@host/a"),
        ("s3://KEY:se/cr+et@bucket/a", "s3://***@bucket/a"),
        ("https://host/a.zip?X-Amz-Signature=abc&b=c failed", "https://host/a.zip?*** failed"),
        ("key dummy-secret-access-key refused", "key *** refused"),
        ("s3://bucket/test/icon@2x.png", "s3://bucket/test/icon@2x.png"),
        ("http://host:8080/icon@2x.png", "http://host:8080/icon@2x.png"),
        ("s3://bucket/photos/??.png", "s3://bucket/photos/??.png"),
    ],
)
def test_credentials_are_taken_out_of_text(monkeypatch, text, expected):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-access-key")
    assert redact(text) == expected


@pytest.mark.parametrize(
    ("given", "url", "parent", "name"),
    [
        (r"C:\photos\cat\1.png", "C:/photos/cat/1.png", "C:/photos/cat", "1.png"),
        (PureWindowsPath("C:/photos"), "C:/photos", "C:/", "photos"),
        ("file:///C:/photos/cat/", "C:/photos/cat", "C:/photos", "cat"),
        (r"\\server\share\photos\*.png", "//server/share/photos/*.png", "//server/share/photos", "*.png"),
        ("s3://bucket/photos/", "s3://bucket/photos", "s3://bucket", "photos"),
    ],
)
def test_windows_paths(monkeypatch, given, url, parent, name):
    monkeypatch.setattr("dr_dask.store.location.os", SimpleNamespace(path=ntpath, fspath=os.fspath))
    location = Location.of(given)
    assert (location.url, location.parent.url, location.name) == (url, parent, name)
    assert location.parent / name == location and location.is_local == (not url.startswith("s3"))
