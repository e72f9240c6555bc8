"""A scheduler and two workers on three hosts, over mutual TLS, with S3 as their only shared storage."""

import json
import socket
import ssl
import time
from pathlib import Path

import pytest

from dr_dask.store.location import Location
from tests.operations import servers
from tests.operations.servers import DASK, HUB, NO_DASHBOARD, S3_ENV, S3_KEYS, S3_PORT, Host, tls_flags
from tests.operations.test_locations import check_arrays, check_files, check_uncompressed_rows
from tests.support import COMMAND

pytestmark = pytest.mark.slow

ADDRESS = f"tls://{HUB}:8786"
SOURCE = "s3://bucket/photos"
SETTINGS = {
    "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    # As short as Dask allows, so that a cut link is noticed sooner.
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s",
}
CUT_OWN_LINK = """
import subprocess
from distributed import WorkerPlugin

class Cut(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "executing" and not isinstance(key, str):
            subprocess.run("ip link set eth0 down".split(), check=True)

async def dask_setup(worker):
    await worker.plugin_add(Cut())
"""


def upload(folder, url):
    for file in Path(folder).rglob("*.png"):
        (Location(url) / str(file.relative_to(folder))).write_bytes(file.read_bytes())


def download(url):
    return {path: (Location(url) / path).read_bytes() for path in Location(url).files()}


@pytest.fixture(scope="module")
def hub(server_folder, photos):
    servers.need("ip", "ss", "nft", "openssl", "weed", modules=["obstore", "boto3"])
    with Host(server_folder / "hub", **S3_ENV) as hub:
        servers.make_bridge(hub)
        servers.make_certificates(hub, "scheduler", "worker", "client")
        place = ["--host", HUB, "--port", 8786, "--protocol", "tls", *NO_DASHBOARD]
        scheduler = hub.start(*DASK, "scheduler", *place, *tls_flags(hub.folder, "scheduler"), **SETTINGS)
        servers.start_s3(hub)
        hub.call(upload, photos, SOURCE)
        scheduler.reach(lambda: f"{HUB}:8786" in hub.listening(), "the scheduler was up")
        tls = "{ca_file: ca.pem, cert: client.pem, key: client.key}"
        (hub.folder / "cluster.yaml").write_text(f"address: {ADDRESS}\ntls: {tls}\n")
        yield hub


@pytest.fixture(scope="module")
def start_worker(hub, tmp_path_factory):
    """Its host has an empty disk in place of the tests' files."""
    hide = ["sh", "-c", 'mount -t tmpfs none "$0" && TMPDIR=$0 exec "$@"', tmp_path_factory.getbasetemp()]

    def start(number, *more):
        host = hub.enter_context(Host(hub.folder.parent / f"host{number}", **S3_ENV, **SETTINGS))
        place = ["--host", servers.plug_in(hub, host, number), "--nthreads", 1, "--memory-limit", "2GB"]
        worker = host.start(
            *hide, *DASK, "worker", ADDRESS, *place, *NO_DASHBOARD, *tls_flags(hub.folder, "worker"), *more
        )
        worker.reach(lambda: "Registered to" in worker.log, "the worker had joined")
        return worker

    return start


@pytest.fixture(scope="module")
def cluster(hub, start_worker):
    start_worker(2)
    start_worker(3)
    return ["--cluster", hub.folder / "cluster.yaml"]


def test_s3_behaves_like_a_disk(hub):
    hub.call(check_files, "s3://bucket/files")
    hub.call(check_arrays, "s3://bucket/arrays")
    hub.call(check_uncompressed_rows, "s3://bucket/rows")


def test_the_same_bytes_with_no_shared_disk_and_no_credential_in_any_output(hub, cluster, undisturbed):
    log = hub.job(SOURCE, "s3://bucket/plain", *cluster).finish()
    files = hub.call(download, "s3://bucket/plain")
    assert files["accuracy.csv"] == undisturbed.accuracy
    assert not [path for path in files if path.startswith("scratch/") or path.endswith(".lock")]
    for secret in S3_KEYS.values():
        assert secret not in log and not any(secret.encode() in content for content in files.values())

    hub.job(SOURCE, "s3://bucket/plain", *cluster).finish()
    status = json.loads(hub.run(*COMMAND, "status", "s3://bucket/plain", "--json"))
    assert [(run["state"], run["decoded"]) for run in status["history"]] == [("done", 300), ("done", 0)]


def test_a_worker_that_cannot_reach_the_files_is_named(hub, cluster, photos, out):
    log = hub.job(photos, "s3://bucket/unread", *cluster).finish(1)
    assert "Worker tls://10.77.0." in log and f"cannot read the source ({photos}" in log
    log = hub.job(SOURCE, out, *cluster).finish(1)
    assert "Worker tls://10.77.0." in log and f"write the output folder ({out})" in log


def greeting(folder, role):
    """What the scheduler says first to a client with this role's certificate, or with none."""
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    context.check_hostname = False
    if role:
        context.load_cert_chain(folder / f"{role}.pem", folder / f"{role}.key")
    try:
        with context.wrap_socket(socket.create_connection((HUB, 8786), timeout=60)) as link:
            return "welcome" if link.recv(1) else "closed"
    except ssl.SSLError as error:
        return error.reason


def test_a_client_without_a_certificate_is_refused(hub, tmp_path):
    assert hub.call(greeting, hub.folder, "client") == "welcome"
    assert "CERTIFICATE_REQUIRED" in hub.call(greeting, hub.folder, None)
    log = hub.job(SOURCE, "s3://bucket/refused", "--cluster", ADDRESS).finish(2)
    assert "needs the tls section" in log


def test_mistakes_about_s3_are_named_without_the_credentials(hub):
    log = hub.job(SOURCE, "s3://bucket/x", AWS_SECRET_ACCESS_KEY="a-mistyped-secret-key").finish(2)
    assert "Check the AWS credentials" in log and "mistyped" not in log and "dummy" not in log
    log = hub.job("s3://dummy:a-secret-in-the-url@bucket/photos", "s3://bucket/x").finish(2)
    assert "cannot hold credentials" in log and "a-secret" not in log
    assert "did not write" in hub.job(SOURCE, "s3://bucket").finish(2)


def test_a_lock_on_s3_excludes_a_second_run_and_clears_after_a_kill(hub, cluster, undisturbed):
    first = hub.job(SOURCE, "s3://bucket/locked", *cluster)
    first.reach(lambda: " tasks in " in first.log, "a stage had ended")
    first.family()[0].suspend()
    assert "Another run holds" in hub.job(SOURCE, "s3://bucket/locked", *cluster).finish(75)
    first.end()
    hub.job(SOURCE, "s3://bucket/locked", *cluster).finish()
    assert hub.call(Location.read_bytes, Location("s3://bucket/locked/accuracy.csv")) == undisturbed.accuracy


def test_an_outage_of_30_seconds_costs_time_only(hub, cluster, undisturbed):
    run = hub.job(SOURCE, "s3://bucket/outage", *cluster)
    run.reach(lambda: " tasks in " in run.log, "a stage had ended")
    chain = "add chain inet outage in { type filter hook input priority 0; }"
    hub.run(
        "nft",
        f"add table inet outage; {chain}; add rule inet outage in tcp dport {S3_PORT} reject with tcp reset",
    )
    try:
        time.sleep(30)
        assert run.poll() is None, run.log
    finally:
        hub.run("nft", "delete table inet outage")
    run.finish()
    assert hub.call(Location.read_bytes, Location("s3://bucket/outage/accuracy.csv")) == undisturbed.accuracy


def test_a_cut_link_costs_time_only(hub, cluster, start_worker, undisturbed):
    (hub.folder / "cut.py").write_text(CUT_OWN_LINK)
    start_worker(4, "--preload", hub.folder / "cut.py")
    log = hub.job(SOURCE, "s3://bucket/cut", *cluster).finish()
    assert "Worker tls://10.77.0.4" in log and "cut off" in log
    assert hub.call(Location.read_bytes, Location("s3://bucket/cut/accuracy.csv")) == undisturbed.accuracy
