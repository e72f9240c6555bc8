"""The job on a real one-node SLURM."""

import signal

import pytest
import yaml

from tests.operations.rig import wait_for
from tests.operations.servers import Host, empty_queue, need, queue, start_slurm
from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(server_folder):
    need("ip", "ss", "slurmctld", "slurmd", "sbatch", "munged", modules=["dask_jobqueue"])
    with Host(server_folder / "slurm") as host:
        start_slurm(host)
        yield host


@pytest.fixture
def slurm(cluster):
    yield cluster
    empty_queue(cluster)


def cluster_file(folder, options=(), **keys):
    options = {
        "cores": 1,
        "memory": "2GB",
        "walltime": "00:10:00",
        "log_directory": str(folder / "jobs"),
        "scheduler_options": {"host": "127.0.0.1"},
        "worker_extra_args": ["--host", "127.0.0.1"],
        **dict(options),
    }
    text = yaml.safe_dump({"class": "dask_jobqueue.SLURMCluster", "options": options, **keys})
    (folder / "cluster.yaml").write_text(text)
    return ["--cluster", folder / "cluster.yaml"]


def test_an_adaptive_cluster_gives_the_same_bytes_over_tls(slurm, photos, undisturbed, out, tmp_path):
    slurm.job(photos, out, *cluster_file(tmp_path, adaptive={"maximum": 2})).finish()
    assert (out / "accuracy.csv").read_bytes() == undisturbed.accuracy
    logs = "".join(file.read_text() for file in (tmp_path / "jobs").iterdir())
    assert "tls://127.0.0.1" in logs and "tcp://" not in logs
    wait_for(lambda: not queue(slurm), "an empty queue")
    assert not list((slurm.folder / ".cache/dr-dask").iterdir()), "the run's keys were left behind"


def test_a_cancelled_job_is_replaced(slurm, photos, undisturbed, out, tmp_path, tripwire):
    tripwire.set(out, "hold", "cache/data/.*/features/c/")
    one_job = cluster_file(tmp_path, {"cores": 2, "processes": 2, "memory": "4GB"}, workers=2)
    run = slurm.job(photos, out, *one_job, DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT="2s", **tripwire.env)
    run.reach(tripwire.tripped, "a worker was writing")
    [job] = queue(slurm)
    slurm.run("scancel", job)
    assert "was killed" in run.finish()
    assert len(list((tmp_path / "jobs").glob("*.err"))) == 2
    assert (out / "accuracy.csv").read_bytes() == undisturbed.accuracy


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_driver_empties_the_queue(slurm, photos, out, tmp_path, number):
    held = cluster_file(
        tmp_path, {"job_extra_directives": ["--hold"]}, workers=2
    )  # these never end by themselves
    run = slurm.job(photos, out, *held)
    run.reach(lambda: "Waiting up to" in run.log, "its jobs were queued")
    assert len(queue(slurm)) == 2
    run.send_signal(number)
    run.finish(128 + number)
    assert queue(slurm) == []


def test_jobs_that_never_start_end_the_run(slurm, photos, out, tmp_path):
    held = cluster_file(tmp_path, {"job_extra_directives": ["--hold"]}, workers=1, wait="1s")
    assert "No worker reached the scheduler" in slurm.job(photos, out, *held).finish(1)
    assert queue(slurm) == []


def test_a_refusal_by_the_queue_is_passed_on(slurm, photos, out, tmp_path):
    log = slurm.job(photos, out, *cluster_file(tmp_path, {"queue": "absent"}, workers=1)).finish(1)
    assert "invalid partition" in log.lower()


def test_the_sbatch_example(slurm, scheduled):
    slurm.run(
        "sbatch", "--wait", f"--chdir={scheduled}", ROOT / "jobs/nightly.sbatch", HOME=str(scheduled.parent)
    )
    assert (scheduled / "out/nightly/accuracy.csv").exists()
