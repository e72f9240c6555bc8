"""The demo, installed as a user would, outside the checkout and with only the declared dependencies."""

import subprocess
import sys

import pytest

from tests.operations.rig import Machine
from tests.support import ROOT, table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    with Machine(folder) as machine:
        del machine.env["PYTHONPATH"]
        machine.run(sys.executable, "-m", "venv", "venv")
        yield machine


def wheel(user):
    user.run("venv/bin/pip", "wheel", "--no-deps", ROOT)
    return next(user.folder.glob("dr_dask-*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs(user, package):
    user.run("venv/bin/pip", "uninstall", "--yes", "dr-dask")
    subprocess.run(
        [user.folder / "venv/bin/pip", "install", "-qq", "--no-compile", package(user)],
        env=user.env,
        check=True,
    )
    found = user.run("venv/bin/python", "-c", "import dr_dask; print(dr_dask.__file__)")
    assert found.startswith(str(user.folder))
    user.run("venv/bin/dr-dask", "demo", "--out", package.__name__)
    rows = table(user.folder / package.__name__ / "accuracy.csv")
    assert max(float(row["accuracy"]) for row in rows) > 70
    assert (user.folder / package.__name__ / "report.html").exists()
