"""Listing on the workers, and reruns that need no more than the listing."""

import os

import pytest

from dr_dask.stages.ingest import survey
from tests.ingest.making import collection, write_archive, write_folder


@pytest.fixture
def hurried(monkeypatch):
    """The driver hands over at once, as it does after two seconds of a large source."""
    return lambda: monkeypatch.setattr(survey, "OWN_SECONDS", 0.0)


@pytest.mark.parametrize("glob", ["", "/{train,val}/**/*.png"])
def test_workers_list_folders_as_the_driver_does(ingest, client, tmp_path, hurried, glob):
    files = {f"{split}/{name}": file for split in ("train", "val") for name, file in collection().items()}
    source = write_folder(tmp_path / "all", files)
    os.symlink(source, source / "train" / "loop")
    alone = ingest(f"{source}{glob}", out="alone")
    hurried()
    shared = ingest(f"{source}{glob}", out="shared")
    assert "list: " in shared.log and "list: " not in alone.log and shared.ids == sorted(files)
    shared.assert_equal(alone)
    assert ingest(f"{source}{glob}", out="alone").counts == alone.counts | {
        "decoded": 0,
        "reused": len(files),
    }


def test_workers_list_archives(ingest, client, tmp_path, hurried):
    files = collection()
    for number in range(3):
        write_archive(tmp_path / f"all/shard-{number}.tar", dict(list(files.items())[number::3]))
    alone = ingest(tmp_path / "all", out="alone")
    hurried()
    shared = ingest(tmp_path / "all", out="shared")
    assert "list: 3/3 tasks" in shared.log and len(shared.ids) == len(files)
    shared.assert_equal(alone)


def test_an_unchanged_folder_is_only_listed_and_its_warnings_stand(ingest, tmp_path, monkeypatch):
    files = collection()
    source = write_folder(tmp_path / "all", files | {"more.7z": b"7z"})
    first = ingest(source)
    with monkeypatch.context() as patch:
        patch.delattr("dr_dask.sources.collection.Catalog")
        again = ingest(source)
    assert (
        "Warning: ingest: skipped archives" in first.log and "Warning: ingest: skipped archives" in again.log
    )
    again.assert_equal(first)
    one, other = min(files), max(files)
    (source / one).write_bytes(files[other])
    changed = ingest(source)
    assert changed.counts["decoded"] == 1 and (changed.features[0] == first.features[-1]).all()


def test_an_edited_label_file_counts_though_the_folder_is_unchanged(ingest, tmp_path):
    source, labels = write_folder(tmp_path / "all", files := collection()), tmp_path / "labels.csv"
    for classes in ("ab", "cd"):
        labels.write_text("id,label\n" + "".join(f"{id},{classes[n % 2]}\n" for n, id in enumerate(files)))
        assert set(ingest(source, "--labels", labels).labels) == set(classes)
