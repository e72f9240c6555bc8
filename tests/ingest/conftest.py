import pytest

from tests.ingest.making import Stored, collection, write_folder


@pytest.fixture(autouse=True)
def own_secret(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture
def files():
    return collection()


@pytest.fixture
def photos(tmp_path, files):
    return write_folder(tmp_path / "photos", files)


@pytest.fixture
def ingest(dr, tmp_path):
    """Runs `dr-dask ingest`, and gives what it stored; or, where it is to fail, its message."""

    def run(source, *options, out="out", status=0, command="ingest"):
        result = dr(command, source, "--out", tmp_path / out, *options, status=status)
        return result.stderr if status else Stored(tmp_path / out, result.stderr)

    return run


@pytest.fixture
def refused(dr):
    """The message with which `dr-dask plan` refuses a source."""
    return lambda *arguments: dr("plan", *arguments, status=2).stderr
