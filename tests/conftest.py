import os

import pytest

from tests.support import SHARED


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps the key of patients' digests out of the developer's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which cannot be shipped."""
    if not SHARED.is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs the public data sets in {SHARED}; set DR_DASK_DATA to use another folder")
    return SHARED


@pytest.fixture(scope="session")
def client():
    """One real cluster for the tests that do not need their own."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def dr(request):
    """Runs the real command in this process, and checks its exit status.

    A small job runs in threads, or on the shared cluster in a test that also asks for `client`.
    """
    from click.testing import CliRunner

    from dr_dask.cli import cli

    def run(*arguments, status=0):
        own_cluster = {"--cluster", "--workers", "--memory-limit", "status"} & set(arguments)
        if "client" in request.fixturenames and not own_cluster:
            arguments += ("--cluster", request.getfixturevalue("client").scheduler.address)
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
