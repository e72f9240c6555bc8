"""Whatever happens to the kernels' cache may cost a compilation, and nothing else."""

import re
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dr_dask.core.neighbors import native
from dr_dask.core.neighbors.index import Index
from dr_dask.core.neighbors.processor import target
from tests.support import ROOT

CODE = bytes(range(256)) * 400


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "dr-dask"


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda old: old[:-1],
        lambda old: bytes(len(old)),
        lambda old: old[:99] + b"!" + old[100:],
    ],
    ids=["empty", "cut short", "zeroed", "one byte"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    native.cached(lambda: b"old" + CODE)
    [file] = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert native.cached(lambda: CODE) == CODE
    assert native.cached(lambda: b"compiled again") == CODE


def test_saves_at_the_same_time_leave_one_whole_file(folder):
    versions = [bytes([number]) + CODE for number in range(32)]
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda code: native.cached(lambda: code), versions)) <= set(versions)
    assert native.cached(lambda: b"compiled again") in versions
    assert len(list(folder.iterdir())) == 1


def test_a_failed_write_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        code = native.cached(lambda: CODE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == CODE
    assert not list(folder.iterdir())


def test_needs_no_folder(folder):
    folder.write_text("a file in the way")
    assert native.cached(lambda: CODE) == CODE


@pytest.mark.parametrize("change", [{"name": "other"}, {"features": "+other"}, {"triple": "other"}])
def test_an_unlike_processor_compiles_its_own(folder, monkeypatch, change):
    native.cached(lambda: CODE)
    monkeypatch.setattr(native, "target", lambda: target()._replace(**change))
    assert native.cached(lambda: b"its own") == b"its own"
    monkeypatch.setattr(native, "target", target)
    assert native.cached(lambda: b"compiled again") == CODE


def test_an_edit_to_any_file_that_a_kernel_uses_compiles_again(folder, tmp_path, monkeypatch):
    copy = shutil.copytree(native.HERE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    used = set(copy.glob("kernels/*.py"))
    for _ in range(2):
        names = {
            name for file in used for name in re.findall(r"(?:from|import) (dr_dask\S*)", file.read_text())
        }
        paths = {copy / name.removeprefix("dr_dask.core.neighbors.").replace(".", "/") for name in names}
        used |= {path.with_suffix(".py") for path in paths if not path.is_dir()}
    monkeypatch.setattr(native, "HERE", copy)
    native.cached(lambda: CODE)
    for file in used:
        file.write_text(file.read_text() + "# edited\n")
        monkeypatch.setattr(native, "_SOURCE", native._source())
        assert native.cached(file.name.encode) == file.name.encode()


def test_a_process_that_finds_the_code_imports_no_numba():
    Index(np.eye(3))
    program = """
import sys, numpy as np
from dr_dask.core.neighbors.index import Index
print(Index(np.eye(99)).search(np.eye(99)[[7]]).rows.item(), "numba" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == "7 False"
