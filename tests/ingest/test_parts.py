"""A source that tasks go through in many parts is stored as it would be in one."""

import os
from contextlib import contextmanager

import numpy as np
import pytest

from tests.ingest.making import collection, named, noise, rows_of, saved, write_archive, write_folder

TINY = {
    "sources.sorting.RUN_RECORDS": 11,
    "sources.sorting.CHUNK_RECORDS": 3,
    "sources.sorting.SAMPLED": 3,
    "sources.sorting.FEWEST_SAMPLES": 2,
    "sources.sorting.MOST_SAMPLES": 2,
    "sources.shelf.CARRIED_BYTES": 100,
    "sources.arrays.items.PART_ROWS": 7,
    "sources.arrays.items.FEW_ROWS": 0,
    "sources.files.catalog.FEW_FILES": 0,
    "sources.files.finding.FEW_FILES": 0,
    "sources.files.finding.OWN_LISTING_BYTES": 1,
    "sources.files.finding.LINES": 5,
    "stages.ingest.survey.FEW_FILES": 5,
    "stages.ingest.survey.FILES_BETWEEN_LOOKS": 2,
    "stages.ingest.survey.PIECE_FILES": 3,
    "stages.ingest.tables.FEW_ROWS": 0,
    "stages.ingest.pieces.PIECE_ROWS": 1,
    "planning.costs.PASS_ROWS": 16,
}


@pytest.fixture(scope="module")
def client():
    """Its workers are threads, so that they have the tiny sizes too."""
    from distributed import Client, LocalCluster

    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def tiny_parts():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in TINY.items():
            patch.setattr(f"dr_dask.{name}", value)
        yield


def warnings_in(log):
    return [line for line in log.splitlines() if line.startswith("Warning")]


@pytest.fixture
def both_ways(ingest, client):
    def run(source, *options):
        whole = ingest(source, *options, out="whole")
        with tiny_parts():
            cut = ingest(source, *options, out="cut")
        cut.assert_equal(whole)
        assert (cut.counts, warnings_in(cut.log)) == (whole.counts, warnings_in(whole.log))
        assert "ids: " in cut.log and "ids: " not in whole.log
        return cut

    return run


def deep(top):
    return saved(np.linspace(0, top, 1024).round().astype(np.uint16).reshape(32, 32))


def test_a_changing_folder_keeps_its_rows_however_it_is_cut(ingest, both_ways, tmp_path):
    files, options = collection(each=20), ("--max-rejects", 1, "--group-pattern", r"(\d)\.png")
    others = {"cat/deep1.png": deep(1000), "eel/deep2.png": deep(3000), "dog/empty.png": b""}
    photos = write_folder(tmp_path / "photos", files | others)
    first = both_ways(photos, *options)
    assert "sort: 4/4 tasks" in first.log and first.recipe["range"] == [0, 3000]
    assert first.record["data"] == ingest(photos, *options, out="whole").record["data"]

    for path in sorted(files)[5:-5]:
        (photos / path).unlink()
    write_folder(photos, collection(3, ["ant", "cow"]) | {"cat/cat0.png": saved(noise("other"))})
    with tiny_parts():
        changed = ingest(photos, *options, "--allow-shrink", out="cut")
    assert (changed.counts["decoded"], changed.counts["reused"]) == (7, 12) and "keeping" in changed.log
    changed.assert_equal(ingest(photos, *options, out="fresh"))
    assert ingest(photos, *options, "--normalize", out="cut").counts["decoded"] == 0


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "zip"])
def test_samples_in_shards_find_their_companions(both_ways, tmp_path, suffix):
    for shard in range(3):
        pictures = named(*(f"s{shard}{'-1' * number}.png" for number in range(12)))
        classes = {path.replace(".png", ".cls"): b"%d" % (len(path) % 3) for path in pictures}
        write_archive(tmp_path / f"all/shard-{shard}.{suffix}", pictures | classes)
    stored = both_ways(tmp_path / "all")
    assert stored.labels == [str(len(id.rpartition("/")[2]) % 3) for id in stored.ids]


def test_label_files_are_joined_in_spans(both_ways, tmp_path):
    """Each name is also that of a file in another folder, and some are given as bare numbers."""
    files = named(*(f"{number:03}.png" for number in range(40)))
    lines = [
        f"train/{n:03}.jpg,{'ab'[n % 2]},p{n % 7}" if n < 4 else f"{n},{'ab'[n % 2]},p{n % 7}"
        for n in range(40)
    ]
    lines += [f"test/{number:03}.png,c,q" for number in range(40)]
    write_folder(tmp_path, {"labels.csv": "\n".join(["file,label,patient", *lines])})
    options = ("--labels", tmp_path / "labels.csv", "--id-column", "file", "--group-column", "patient")
    stored = both_ways(write_folder(tmp_path / "train", files), *options)
    assert stored.labels == list("ab" * 20) and (stored.features == rows_of(files)).all()
    assert stored.arrays["group"].tolist() == [number % 7 for number in range(40)]
    assert "40 labels have no image, such as 'test/000.png', 'test/001.png'" in stored.log


def test_a_list_of_paths(both_ways, tmp_path):
    files = collection(each=10)
    write_folder(tmp_path, files | {"list.txt": "\n".join(reversed(files))})
    assert (both_ways(tmp_path / "list.txt").features == rows_of(files)).all()


@pytest.mark.parametrize("options", [(), ("--size", 4)], ids=["rows", "pictures"])
def test_saved_ids_and_groups(both_ways, tmp_path, options):
    ids, images = [f"r{number}" for number in range(40)], np.stack([noise(str(n), 8) for n in range(40)])
    np.savez_compressed(tmp_path / "x.npz", images=images, ids=ids, groups=np.arange(40) % 9)
    lines = [f"{id},{'ab'[n % 2]},{'late' if n > 37 else ''}" for n, id in enumerate(ids) if n]
    write_folder(tmp_path, {"labels.csv": "\n".join(["id,label,groups", *reversed(lines)])})
    stored = both_ways(
        tmp_path / "x.npz",
        "--labels",
        tmp_path / "labels.csv",
        "--unlabeled",
        "skip",
        "--group-column",
        "groups",
        *options,
    )
    assert (stored.ids, stored.labels) == (ids[1:], list("ab" * 20)[1:])
    assert stored.arrays["group"].tolist() == [number % 9 for number in range(37)] + [37, 37]


def test_a_table_with_groups_and_splits(both_ways, tmp_path):
    lines = [
        f"r{n},{'ab'[n % 2]},p{n % 5},{'test' if n < 10 else 'train'},{n / 7},{n / 3}" for n in range(40)
    ]
    write_folder(tmp_path, {"table.csv": "\n".join(["id,label,patient,split,x,y", *lines])})
    stored = both_ways(tmp_path / "table.csv", "--group-column", "patient")
    assert stored.ids[0] == "r10" and stored.arrays["group"].tolist() == [number % 5 for number in range(40)]


def test_masks_far_from_their_pictures_are_found(ingest, client, tmp_path):
    files = named(*(f"{folder}/{number}.png" for folder in ("images", "masks") for number in range(30)))
    with tiny_parts():
        assert "--exclude masks" in ingest(write_folder(tmp_path / "all", files), status=2)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux's /proc")
def test_a_label_file_need_not_be_within_the_workers_reach(ingest, tmp_path, photos, files, monkeypatch):
    import fcntl

    write_folder(tmp_path, {"own": "id,label\n" + "".join(f"{id},{id[-5]}\n" for id in files)})
    with open(tmp_path / "own", "rb") as file:
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 900)
    monkeypatch.setattr("dr_dask.sources.files.catalog.FEW_FILES", 0)
    with open(descriptor, "rb"):
        os.symlink(f"/proc/self/fd/{descriptor}", tmp_path / "labels.csv")
        stored = ingest(photos, "--labels", tmp_path / "labels.csv", "--workers", 1)
    assert stored.labels == list("0123" * 3) and "join: 1/1" in stored.log


def test_groups_that_conflict_on_a_worker_are_named(ingest, client, tmp_path):
    photos = write_folder(tmp_path / "photos", named(*(f"{number}.png" for number in range(30))))
    lines = ["file,label,site", *(f"{n}.png,{'ab'[n % 2]},s{n % 7}" for n in range(30)), "8.png,a,s5"]
    write_folder(tmp_path, {"labels.csv": "\n".join(lines)})
    with tiny_parts():
        message = ingest(photos, "--labels", tmp_path / "labels.csv", "--group-column", "site", status=2)
    assert "'8.png' has conflicting groups: 's1', 's5'" in message
