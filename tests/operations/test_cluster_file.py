import re

import pytest

from dr_dask.cluster import Pool
from dr_dask.cluster.spec import spec_for
from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.planning.resources import Resources
from tests.support import ROOT

SLURM = "class: dask_jobqueue.SLURMCluster\n"


def job_with(folder, content, **options):
    (folder / "cluster.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Job(cluster=str(folder / "cluster.yaml"), **options)


def test_the_shipped_file_and_each_of_its_examples_are_valid(tmp_path):
    assert spec_for(Job(cluster=str(ROOT / "cluster.yaml"))).kind == "local"
    for name in ("ca.pem", "client.pem", "client.key"):
        (tmp_path / name).touch()
    examples = re.findall(r"^#\n((?:# .*\n)+)", (ROOT / "cluster.yaml").read_text(), re.M)
    specs = [spec_for(job_with(tmp_path, re.sub(r"(?m)^# ", "", example))) for example in examples]
    assert [spec.kind for spec in specs] == ["local", "running", "running", "class", "class"]
    assert specs[1].tls.key == str(tmp_path / "client.key")


def test_the_examples_in_the_manual_are_valid(tmp_path):
    for name in ("ca.pem", "client.pem", "client.key"):
        (tmp_path / name).touch()
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.S)
    assert {spec_for(job_with(tmp_path, text)).kind for text in examples} == {"running", "class"}


@pytest.mark.parametrize(
    "content",
    [
        "workers: 3\nmemory_limit: 1GB\n",
        "\ufeffworkers: 3\r\nmemory-limit: 1 GB\r\n",
        "workers: '3'\nmemory_limit: 1000MB\ntls:\n".encode("utf-16"),
        "---\nworkers: 03\nmemory_limit: 1e9\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert Pool(job_with(tmp_path, content)).resources == Resources(3, 1, 10**9)


def test_flags_override_the_file(tmp_path):
    job = job_with(tmp_path, "workers: 3\nmemory_limit: 1GB", workers=5)
    assert Pool(job).resources == Resources(5, 1, 10**9)


def test_an_unquoted_walltime_stays_a_time(tmp_path):
    job = job_with(
        tmp_path, SLURM + "workers: 2\noptions:\n  walltime: 12:00:00\n  account: 0123\n  cores: 10"
    )
    assert spec_for(job).options == {"walltime": "12:00:00", "account": "0123", "cores": 10}


def test_the_size_of_a_batch_cluster_is_known_before_it_starts(tmp_path):
    pytest.importorskip("dask_jobqueue")
    job = job_with(
        tmp_path, SLURM + "adaptive: {maximum: 64}\noptions: {cores: 8, processes: 4, memory: 32GB}"
    )
    assert Pool(job).resources == Resources(64, 2, 8 * 10**9)


def test_ssh_is_planned_without_connecting(tmp_path):
    text = "class: distributed.SSHCluster\nworkers: 2\nmemory_limit: 1GB\noptions: {hosts: [a, b, c]}"
    assert Pool(job_with(tmp_path, text)).resources == Resources(2, 1, 10**9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("worker: 2", r"unknown key worker \(did you mean workers"),
        ("workers: 0", "workers"),
        ("workers: 2\nworkers: 4", "workers twice"),
        ("- 2", "key: value"),
        ("workers: [", "not valid YAML"),
        ("wait: soon", "a time such as"),
        ("address: scheduler", "an address such as"),
        ("address: localhost:8786\nworkers: 2", "workers does not go with address"),
        ("address: localhost:8786\ntls: {ca_file: ca.pem, cert: me.pem}", "ca.pem does not exist"),
        (SLURM, "needs a size"),
        (SLURM + "adaptive: {minimum: 3, maximum: 2}", "minimum above"),
        (SLURM + "adaptive: {max: 2}", "did you mean maximum"),
        ("class: nowhere.Cluster\nworkers: 2", "Cannot import"),
        ("class: distributed\nworkers: 2\nmemory_limit: 1GB", "not a class"),
        ("class: distributed.LocalCluster\nworkers: 2", "how much memory"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        Pool(job_with(tmp_path, content))


def test_mistakes_in_the_flags_are_named():
    with pytest.raises(InputError, match="Cannot read absent.yaml"):
        Pool(Job(cluster="absent.yaml"))
    with pytest.raises(InputError, match="size a local cluster"):
        Pool(Job(cluster="tcp://127.0.0.1:8786", workers=2))
