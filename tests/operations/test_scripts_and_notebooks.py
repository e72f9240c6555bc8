"""The local cluster starts from a script without a __main__ guard, and from a notebook."""

import sys

import pytest

from tests.operations.rig import PATIENCE
from tests.operations.servers import need

PROGRAM = """
import dr_dask
print("the program ran")
options = dict(methods="none,pca,rp,lda", dims=[2, 5, 12], folds=3, repeats=2, size=16)
dr_dask.run({photos!r}, out={out!r}, workers=2, **options)
"""


def test_a_script_without_a_main_guard(machine, photos, undisturbed, out, tmp_path):
    (tmp_path / "script.py").write_text(PROGRAM.format(photos=str(photos), out=str(out)))
    assert machine.run(sys.executable, tmp_path / "script.py").count("the program ran") == 1
    assert (out / "accuracy.csv").read_bytes() == undisturbed.accuracy


@pytest.mark.slow
def test_a_notebook(photos, undisturbed, out, tmp_path, monkeypatch):
    need(modules=["ipykernel"])
    from jupyter_client.manager import run_kernel

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    with run_kernel(cwd=tmp_path) as kernel:
        reply = kernel.execute_interactive(PROGRAM.format(photos=str(photos), out=str(out)), timeout=PATIENCE)
    assert reply["content"]["status"] == "ok", reply["content"]
    assert (out / "accuracy.csv").read_bytes() == undisturbed.accuracy
