"""Files behind URLs: where requests go, what they carry, and how they fail."""

import json
import os
import socket
import sys
import time
import traceback
from datetime import UTC, datetime, timedelta

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import dr_dask
from dr_dask.errors import DrDaskError, InputError
from dr_dask.store.location import Location
from tests.operations import servers, web


@pytest.fixture
def server():
    with web.serving() as server:
        yield server


@pytest.fixture
def s3(server, monkeypatch, tmp_path):
    """Dummy keys and no endpoint yet. Requests for any other host end at a closed port on loopback."""
    servers.need(modules=["obstore", "botocore"])
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    files = {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials"}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fence = {"HTTPS_PROXY": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        for name, value in (servers.S3_KEYS | files | fence | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr("dr_dask.store.outages.PATIENCE_SECONDS", 1)
        server.files["a"] = b"content"
        yield server


@pytest.mark.parametrize(
    ("config", "variables"),
    [
        ("[default]\nregion = here-1\nendpoint_url = URL", {}),
        ("[profile lab]\nregion = here-1\nendpoint_url = URL", {"AWS_PROFILE": "lab"}),
        ("[default]\nregion = here-1\nservices = own\n[services own]\ns3 =\n  endpoint_url = URL", {}),
        ("", {"AWS_ENDPOINT_URL_S3": "URL", "AWS_ENDPOINT_URL": "URL/other", "AWS_DEFAULT_REGION": "here-1"}),
        (
            "[default]\nregion = no-1\nendpoint_url = URL/other",
            {"AWS_ENDPOINT_URL": "URL", "AWS_REGION": "here-1"},
        ),
    ],
)
def test_requests_go_to_the_configured_endpoint_and_region(s3, monkeypatch, tmp_path, config, variables):
    from dr_dask.store import aws

    (tmp_path / "config").write_text(config.replace("URL", s3.url))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("URL", s3.url))
    assert aws.account().client.meta.endpoint_url == s3.url
    assert Location("s3://bucket/a").read_bytes() == b"content"
    assert "/here-1/s3/" in s3.requests[-1][2]


def test_temporary_keys_are_renewed_before_they_run_out(s3, monkeypatch, tmp_path):
    def issue(key):
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "dummy", "SessionToken": "dummy"}
        expiry = {"Expiration": (datetime.now(UTC) + timedelta(minutes=5)).isoformat()}
        (tmp_path / "keys").write_text(json.dumps(keys | expiry))

    for name in servers.S3_KEYS:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
    script = f"print(open({str(tmp_path / 'keys')!r}).read())"
    (tmp_path / "config").write_text(f'[default]\ncredential_process = {sys.executable} -S -c "{script}"')
    for key in ("FIRST", "SECOND"):
        issue(key)
        Location("s3://bucket/a").read_bytes()
        assert f"Credential={key}/" in s3.requests[-1][2]
        time.sleep(1.1)


def test_odd_keys_are_listed_and_read(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
    names = ["cat//2.jpg", "cat/1.jpg", "cat/Icon\r", "dog/./3.jpg", "Icon\r", "/cow/4.jpg", "hen\t/5.jpg"]
    s3.files |= {f"photos/{name}": name.encode() for name in names} | {"photos/cat/": b""}
    root = Location("s3://bucket/photos")
    assert root.entry().is_folder
    assert sorted(root.files()) == sorted(entry.name for entry in root.tree()) == sorted(names)
    for name in names:
        with (root / name).open() as file:
            assert (file.read(), (root / name).read_bytes()) == (name.encode(), name.encode())
    assert not (root / "cat//absent").exists()


def test_a_collection_with_odd_keys_keeps_its_classes(s3, monkeypatch, photos):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
    for number, key in enumerate(["cat/0.png", "cat//1.png", "dog/2.png", "dog/3.png"]):
        s3.files[f"photos/{key}"] = (photos / f"class 0/{number}.png").read_bytes()
    s3.files["photos/dog/Icon\r"] = b""
    from dr_dask.options.job import Job
    from dr_dask.sources.source import open_source

    with open_source(Job(source="s3://bucket/photos")) as source:
        assert (source.shape.rows, source.shape.classes) == (4, 2)


def test_an_outage_is_announced_and_waited_for_once(s3, monkeypatch, caplog):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
    s3.failure = 403
    with pytest.raises(InputError, match="credentials"):
        Location("s3://bucket/a").read_bytes()
    assert len(s3.requests) == 1
    s3.failure = 503
    with pytest.raises(DrDaskError, match="S3 failed"):
        Location("s3://bucket/a").read_bytes()
    assert "Trying again" in caplog.text
    s3.requests.clear()
    with pytest.raises(DrDaskError, match="S3 failed"):
        Location("s3://bucket/dr-dask.lock").remove()
    assert not s3.requests


class Described(MemoryFileSystem):
    """Says of a file only what the Hugging Face hub, or a web server without ETags, would."""

    protocol = "described"
    facts, opened = {}, []

    def info(self, path, **_):
        return {"name": path, "size": 3, "type": "file", **self.facts}

    def _open(self, path, *arguments, **options):
        self.opened.append(path)
        return fsspec.open("memory://described").open()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"blob_id": "1f", "last_commit": None}, {"blob_id": "2e", "last_commit": None}),
        ({"Last-Modified": web.DATE}, {"Last-Modified": web.DATE.replace(":00 ", ":01 ")}),
        (
            {"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"},
            {"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"},
        ),
        ({}, {}),
    ],
)
def test_a_stamp_changes_only_with_the_content(monkeypatch, before, after):
    fsspec.register_implementation("described", Described, clobber=True)
    file, content = Location("described://a"), Location("memory://described")
    monkeypatch.setattr(Described, "facts", before)
    monkeypatch.setattr(Described, "opened", [])
    content.write_bytes(b"old")
    assert file.exists() and not Described.opened
    stamp = file.entry().stamp
    assert file.entry().stamp == stamp
    assert bool(Described.opened) == (before == after)
    content.write_bytes(b"new")
    monkeypatch.setattr(Described, "facts", after)
    assert file.entry().stamp != stamp


class Failing(MemoryFileSystem):
    protocol = "failing"

    def info(self, path, **_):
        try:
            raise KeyError({"url": path})
        except KeyError as error:
            raise ConnectionError(5, "cannot connect", path) from error


@pytest.mark.parametrize("scheme", ["failing", "unknown", "memory"])
def test_no_exception_holds_a_urls_password(tmp_path, scheme):
    fsspec.register_implementation("failing", Failing, clobber=True)
    url = f"{scheme}://ann:hunter" + "2@host/a.zip"
    calls = [
        lambda: dr_dask.run(url, tmp_path / "out"),
        lambda: dr_dask.run(tmp_path, tmp_path / "out", labels=url),
        lambda: dr_dask.plan(url),
        lambda: dr_dask.predict(url, tmp_path, tmp_path / "out"),
        lambda: dr_dask.open(url),
        lambda: dr_dask.status(url),
    ]
    for call in calls:
        with pytest.raises((DrDaskError, OSError)) as caught:
            call()
        errors = [caught.value]
        for error in errors:
            errors += filter(None, (error.__cause__, error.__context__))
            assert "hunter2" not in f"{error} {error!r} {error.args} {traceback.format_exception(error)}"
