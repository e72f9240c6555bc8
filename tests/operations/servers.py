"""Real SLURM, S3 and TLS hosts, each in network namespaces made for it. All of it needs root."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest

from tests.operations.rig import Machine, wait_for

HUB = "10.77.0.1"
"""Exists only inside the namespaces."""
S3_PORT = 21333
S3_KEYS = {"AWS_ACCESS_KEY_ID": "dummy-access-key-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret-access-key"}
S3_ENV = {**S3_KEYS, "AWS_ENDPOINT_URL": f"http://{HUB}:{S3_PORT}", "AWS_DEFAULT_REGION": "us-east-1"}
DASK = [sys.executable, "-m", "dask"]
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def need(*programs, modules=()):
    """Skip without these. CI sets DR_DASK_NEED_SERVERS, so that a broken installation cannot pass."""
    from importlib.util import find_spec

    missing = [name for name in programs if not shutil.which(name)]
    missing += [f"the Python package {name}" for name in modules if not find_spec(name)]
    if programs and (
        os.geteuid() or subprocess.run(["unshare", "-nm", "true"], capture_output=True).returncode
    ):
        missing.append("root, with the right to make namespaces")
    if missing:
        (pytest.fail if os.environ.get("DR_DASK_NEED_SERVERS") else pytest.skip)(
            f"needs {', '.join(missing)}; .ci/run installs them"
        )


class Host(Machine):
    """A machine with a network of its own."""

    def __init__(self, folder, **env):
        self.name = f"dr-dask-{uuid.uuid4().hex[:8]}"
        super().__init__(folder, ["ip", "netns", "exec", self.name], **env)
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)
        self.ip("link set lo up")

    def ip(self, *commands):
        for command in commands:
            subprocess.run(["ip", "-n", self.name, *command.split()], check=True)

    def call(self, function, *arguments, **env):
        """The result of a module's function, run on this host."""
        file = self.folder / "call.pickle"
        file.write_bytes(pickle.dumps((function, arguments)))
        script = "f, a = pickle.loads(p.read_bytes()); p.write_bytes(pickle.dumps(f(*a)))"
        self.run(
            sys.executable, "-c", f"import pickle, pathlib; p = pathlib.Path({str(file)!r}); {script}", **env
        )
        return pickle.loads(file.read_bytes())

    def listening(self):
        return [line.split()[3] for line in self.run("ss", "-Hltn").splitlines()]


def start_slurm(host):
    folder, node = host.folder, socket.gethostname().partition(".")[0]
    host.ip("addr add 127.0.0.2/8 dev lo")  # with 127.0.0.1 alone, getaddrinfo finds no address
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{node}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.sock",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",  # the node may claim more than this machine has
        "KillWait": 2,
        "NodeName": f"{node} NodeAddr=127.0.0.1 CPUs=64 RealMemory=256000",
        "PartitionName": "main Nodes=ALL Default=YES State=UP",
    }
    (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    for name in ("state", "spool"):
        (folder / name).mkdir()
    host.env |= {"SLURM_CONF": str(folder / "slurm.conf"), "HOME": str(folder)}
    host.run("mungekey", "--create", "--keyfile", folder / "munge.key")
    files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
    munge = host.start(
        "munged", "-F", "--force", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items())
    )
    munge.reach((folder / "munge.sock").exists, "munge was up")
    host.start("slurmctld", "-D")
    host.start("slurmd", "-D").reach(
        lambda: "idle\n" in host.run("sinfo", "-h", "-o", "%T"), "the node was up"
    )


def queue(host):
    """The ids of SLURM's unfinished jobs."""
    return host.run("squeue", "-h", "-o", "%i").split()


def empty_queue(host):
    if jobs := queue(host):
        host.run("scancel", *jobs)
    wait_for(lambda: not queue(host), "an empty queue")


def start_s3(hub):
    """SeaweedFS with one empty bucket, `bucket`."""
    key = dict(zip(("accessKey", "secretKey"), S3_KEYS.values(), strict=True))
    identity = {"name": "test", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
    (hub.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (hub.folder / "s3").mkdir()
    flags = f"""-dir=s3 -ip={HUB} -ip.bind={HUB} -master.telemetry=false -master.volumeSizeLimitMB=256
        -volume.max=100 -s3 -s3.port={S3_PORT} -s3.port.iceberg=0 -s3.config=s3.json
        -master.port=21334 -volume.port=21335 -filer.port=21336"""
    server = hub.start("weed", "server", *flags.split())
    server.reach(lambda: f"{HUB}:{S3_PORT}" in hub.listening(), "S3 was up")
    hub.call(_make_bucket)


def _make_bucket():
    import boto3
    from botocore.config import Config

    s3 = boto3.client("s3", config=Config(retries={"max_attempts": 10, "mode": "standard"}))
    with suppress(s3.exceptions.BucketAlreadyExists):  # a retry finds what the first attempt made
        s3.create_bucket(Bucket="bucket")
    s3.put_object(Bucket="bucket", Key="ready", Body=b"ready")


def make_certificates(machine, *roles):
    """ca.pem, and ROLE.pem and ROLE.key that it signed, in the machine's folder."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    machine.run(
        *f"{new} -subj /CN=ca -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.pem".split()
    )
    for role in roles:
        signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
        machine.run(*f"{new} -subj /CN={role} {signed} -keyout {role}.key -out {role}.pem".split())


def tls_flags(folder, role):
    files = {"ca-file": "ca.pem", "cert": f"{role}.pem", "key": f"{role}.key"}
    return [f"--tls-{flag}={folder / name}" for flag, name in files.items()]


def make_bridge(hub):
    hub.ip("link add br0 type bridge", f"addr add {HUB}/24 dev br0", "link set br0 up")


def plug_in(hub, host, number):
    """Join the hub's network. Returns the host's address."""
    hub.ip(
        f"link add v{number} type veth peer name eth0 netns {host.name}", f"link set v{number} master br0 up"
    )
    host.ip(f"addr add 10.77.0.{number}/24 dev eth0", "link set eth0 up")
    return f"10.77.0.{number}"
