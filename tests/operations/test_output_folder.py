"""What the command will and will not do to the folder that it is given."""

import json
import shutil

import pytest

from tests.operations.rig import OPTIONS, snapshot
from tests.support import record


@pytest.fixture
def finished(undisturbed, out):
    return shutil.copytree(undisturbed.out, out)


@pytest.mark.parametrize("name", ["notes.txt", "run.json", "accuracy.csv", "cache/mine", ".git/HEAD"])
def test_someone_elses_folder_is_refused_untouched(dr, photos, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"format": 1}')
    before = snapshot(out)
    assert "did not write" in dr("run", photos, "--out", out, status=2).stderr
    assert snapshot(out) == before


def test_a_file_or_the_source_itself_is_refused(dr, copied):
    before = snapshot(copied)
    assert "is a file" in dr("run", copied, "--out", copied / "class 0/0.png", status=2).stderr
    dr("run", copied, "--out", copied / "class 0/0.png/below", status=2)
    dr("ingest", copied, "--out", copied, status=2)
    assert snapshot(copied) == before


@pytest.mark.parametrize("file", ["run.json", "dr-dask-store.json"])
def test_a_newer_format_is_refused_untouched(dr, photos, finished, tmp_path, file):
    (finished / file).write_text(json.dumps(json.loads((finished / file).read_text()) | {"format": 2}))
    (finished / "accuracy.csv").unlink()
    before = snapshot(finished)
    for arguments in (
        ["run", photos, "--out", finished],
        ["ingest", photos, "--out", finished],
        ["predict", finished, photos, "--out", tmp_path / "predicted"],
        ["status", finished],
    ):
        assert "newer dr-dask" in dr(*arguments, status=2).stderr
    assert snapshot(finished) == before


def test_a_refused_first_run_leaves_no_folder(dr, copied, tmp_path):
    for number in (1, 2):
        shutil.rmtree(copied / f"class {number}")
    dr("run", copied, "--out", tmp_path / "new/out", status=2)
    assert not (tmp_path / "new").exists()


def test_the_next_command_repairs_the_copies_and_spares_users_files(dr, photos, finished, undisturbed):
    (finished / "notes.txt").write_text("mine")
    for arguments in (["status", finished], ["run", photos, "--out", finished, *OPTIONS]):
        (finished / "accuracy.csv").write_text("edited")
        (finished / "report.html").unlink()
        dr(*arguments)
        assert (finished / "accuracy.csv").read_bytes() == undisturbed.accuracy
        assert (finished / "report.html").exists()
    assert (finished / "notes.txt").read_text() == "mine"


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [flip, lambda file: file.unlink()], ids=["flipped", "missing"])
def test_a_damaged_chunk_is_rebuilt_from_the_source(dr, photos, out, undisturbed, damage):
    dr("ingest", photos, "--out", out, "--size", 16)
    chunk = out / record(out)["data"] / "features/c/0/0"
    content = chunk.read_bytes()
    damage(chunk)
    dr("run", photos, "--out", out, *OPTIONS)
    assert (out / "accuracy.csv").read_bytes() == undisturbed.accuracy
    assert (out / record(out)["data"] / "features/c/0/0").read_bytes() == content


def test_a_reader_names_a_damaged_chunk(dr, photos, finished, tmp_path):
    chunk = finished / record(finished)["data"] / "features/c/0/0"
    flip(chunk)
    result = dr("predict", finished, photos, "--out", tmp_path / "predicted", "--method", "none", status=1)
    assert str(chunk) in result.stderr


@pytest.mark.slow
def test_no_damage_to_the_store_changes_a_result(dr, photos, finished, undisturbed, tmp_path):
    """One file of each kind is emptied, as after a power cut. Then a run needs all the stored work."""
    kinds = {}
    for file in sorted(path for path in (finished / "cache").rglob("*") if path.is_file()):
        path = file.relative_to(finished)
        kinds.setdefault((path.parts[1], "c" in path.parts, path.suffix, path.name == "zarr.json"), path)
    for number, path in enumerate([*kinds.values(), "state.json", "runs/copies.json", "run.json"]):
        out = shutil.copytree(finished, tmp_path / str(number))
        (out / path).write_bytes(b"")
        dr("run", photos, "--out", out, *OPTIONS, "--anonymous")
        assert (out / "accuracy.csv").read_bytes() == undisturbed.accuracy, path
