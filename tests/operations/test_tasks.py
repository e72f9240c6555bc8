"""Running tasks: on someone else's cluster, and on the default one."""

import errno
import itertools
import json
import os
import signal
import socket
import ssl
import threading
import time
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster, Scheduler, SpecCluster, Status, Worker, get_worker
from threadpoolctl import threadpool_info

from dr_dask.cluster import Pool, guard, local, tls
from dr_dask.cluster.waiting import until
from dr_dask.errors import DrDaskError, InputError
from dr_dask.options.job import Job
from dr_dask.planning.resources import Resources
from dr_dask.stages.context import Context
from dr_dask.store.location import Location
from tests.operations.rig import is_alive

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
IN_PROCESS = {
    "processes": False,
    "protocol": "tcp://",
    "threads_per_worker": 1,
    "memory_limit": "2GB",
    **LOOPBACK,
}


@contextmanager
def context(out, **options):
    job = Job(**options)
    with Pool(job) as pool:
        yield Context(Location.of(out), pool)


@pytest.fixture
def ctx(client, out):
    with context(out, cluster=client.scheduler.address) as ctx:
        yield ctx


def test_results_come_in_order(ctx):
    assert ctx.map("test", abs, range(0, -50, -1)) == list(range(50))
    array = da.arange(20, chunks=3)
    total, doubled, text = ctx.compute("test", [array.sum(), array * 2, dask.delayed(str)(array.max())])
    assert (total, text) == (190, "19") and np.array_equal(doubled, np.arange(0, 40, 2))


def test_work_beside_a_stage_gives_its_result_or_its_error(ctx):
    with ctx.meanwhile(lambda beside: beside.map("beside", abs, [-1, -2])) as result:
        assert (ctx.map("test", abs, [-3]), result()) == ([3], [1, 2])
    with pytest.raises(ValueError), ctx.meanwhile(lambda beside: beside.map("beside", int, ["x"])) as result:
        result()


def test_work_beside_a_failed_stage_stops_with_it(ctx, tmp_path):
    def endless(beside):
        for number in itertools.count():
            beside.map("beside", Path.touch, [tmp_path / str(number)])

    with pytest.raises(ValueError), ctx.meanwhile(endless) as result:
        ctx.map("test", int, ["x"])
    with pytest.raises(CancelledError):
        result()
    assert ctx.map("test", abs, [-1]) == [1]


def test_a_signal_stops_work_that_outlasts_its_stage(client, out, request):
    found = signal.signal(signal.SIGINT, signal.default_int_handler)  # Importing dask-jobqueue replaces it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, found))
    steps = []

    def endless(beside):
        for number in itertools.count():
            steps.extend(beside.map("beside", abs, [number]))
            if number == 2:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    stage = context(out, cluster=client.scheduler.address)
    with pytest.raises(KeyboardInterrupt), stage as ctx, ctx.meanwhile(endless) as result:
        pass
    with pytest.raises(KeyboardInterrupt):
        result(timeout=0)
    assert steps[:3] == [0, 1, 2]


def test_an_array_that_the_caller_has_persisted(client, out):
    held = client.persist(da.arange(6, chunks=2) + 1)
    with client.as_current(), context(out) as ctx:
        assert ctx.compute("test", held * 2).tolist() == [2, 4, 6, 8, 10, 12]


def test_tasks_start_in_the_order_given(ctx):
    def started(number):
        time.sleep(0.005)
        return os.getpid(), time.monotonic(), number

    delayed = [dask.delayed(started)(number) for number in range(24)]
    for results in (ctx.map("test", started, range(24)), ctx.compute("test", delayed)):
        for worker in {pid for pid, *_ in results}:
            order = [number for pid, _, number in sorted(results) if pid == worker]
            assert order == sorted(order)


def test_a_long_lived_scheduler_never_answers_with_an_earlier_result(ctx, tmp_path):
    file = tmp_path / "file"
    for text in ("old", "new"):
        file.write_text(text)
        assert ctx.map("test", type(file).read_text, [file]) == [text]


def test_a_passing_fault_is_retried_and_a_lasting_one_is_raised(ctx, tmp_path):
    def flaky(file):
        if not file.exists():
            file.touch()
            raise OSError(errno.ESTALE, "Stale file handle")
        return "read"

    def refuse(_):
        raise InputError("bad row")

    assert ctx.map("test", flaky, [tmp_path / "tried"]) == ["read"]
    with pytest.raises(InputError, match="bad row"):
        ctx.map("test", refuse, [1, 2])


def test_slow_attempts_do_not_multiply_the_wait(monkeypatch):
    def hang():
        attempts.append(time.sleep(0.1))
        raise TimeoutError

    attempts = []
    monkeypatch.setattr(guard, "RETRY_SECONDS", 0.05)
    with pytest.raises(TimeoutError):
        guard.guarded(hang, None)()
    assert len(attempts) == 2


def test_a_guarded_function_maps_over_blocks(ctx):
    def number(block, block_id):
        return block + block_id[0] + max(library["num_threads"] for library in threadpool_info())

    blocks = da.zeros(3, chunks=1).map_blocks(ctx.guarded(number), meta=np.empty(0))
    assert ctx.compute("test", blocks).tolist() == [1, 2, 3]


def test_someone_elses_workers_are_left_as_they_were(client, out):
    def threads(_=None):
        import scipy.linalg  # noqa: F401

        return {library["filepath"]: library["num_threads"] for library in threadpool_info()}

    before = client.run(lambda: (os.getpid(), threads()))
    with context(out, cluster=client.scheduler.address) as ctx:
        assert set(ctx.map("test", threads, [0])[0].values()) == {1}
    assert client.run(lambda: (os.getpid(), threads())) == before


def test_the_callers_client_is_used_and_stays_open(client, out):
    with client.as_current(), context(out) as ctx:
        assert set(ctx.map("test", lambda _: os.getpid(), range(4))) <= set(client.run(os.getpid).values())
    assert client.submit(abs, -1).result() == 1


def test_a_worker_with_other_versions_is_named(ctx):
    preflight = ctx.pool.preflight
    other = replace(preflight, versions=preflight.versions | {"pillow": "1.0"})
    ctx.pool.client  # noqa: B018  (the scheduler has passed; this worker stands for one that came later)
    ctx.pool.preflight = replace(other, token="later")
    with pytest.raises(DrDaskError, match=r"Worker tcp://127.0.0.1:\d+ has pillow .* \(here: 1.0\)"):
        ctx.map("test", abs, [1])


def test_a_scheduler_that_is_not_there_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "cluster.yaml").write_text(f"address: {address}\nwait: 0.2s")
        with (
            pytest.raises(DrDaskError, match=f"Cannot connect to the scheduler at {address}"),
            context(tmp_path, cluster=str(tmp_path / "cluster.yaml")) as ctx,
        ):
            ctx.map("test", abs, [1])


def test_an_older_scheduler_is_not_blamed_on_tls(out):
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        cluster.scheduler.handlers["identity"] = lambda: cluster.scheduler.identity()  # as before 2025.4
        with (
            pytest.raises(DrDaskError, match="another version of Dask"),
            context(out, cluster=cluster.scheduler_address) as ctx,
        ):
            ctx.map("test", abs, [1])


def test_the_callers_adaptive_cluster_is_planned_at_its_maximum_and_waited_for(out):
    with LocalCluster(n_workers=0, **IN_PROCESS) as cluster, Client(cluster):
        cluster.adapt(maximum=40, interval="50ms")
        with context(out) as ctx:
            assert (ctx.pool.resources, ctx.pool.patience) == (Resources(40, 1, 2 * 10**9), 3600)
            assert ctx.map("test", abs, [-1]) == [1]


def listed_hosts(hosts):
    """As `distributed.SSHCluster` is: a function, whose cluster cannot be scaled."""
    workers = {host: {"cls": Worker, "options": {"nthreads": 1, **LOOPBACK}} for host in hosts}
    return SpecCluster(workers, {"cls": Scheduler, "options": LOOPBACK})


def scalable():
    return LocalCluster(n_workers=0, **IN_PROCESS)


@pytest.mark.parametrize("factory", ["listed_hosts\noptions: {hosts: [a, b]}", "scalable"])
def test_a_function_may_make_the_cluster(tmp_path, factory):
    (tmp_path / "cluster.yaml").write_text(f"workers: 2\nmemory_limit: 2GB\nclass: {__name__}.{factory}")
    with context(tmp_path, cluster=str(tmp_path / "cluster.yaml")) as ctx:
        assert ctx.map("test", abs, [-1, -2]) == [1, 2]
        cluster = ctx.pool.client.cluster
        assert len(cluster.plan) == 2
    assert cluster.status == Status.closed


@pytest.mark.slow
def test_a_scheduler_without_workers_is_given_up_on(tmp_path):
    options = {"scheduler_file": str(tmp_path / "scheduler.json")}
    (tmp_path / "cluster.yaml").write_text("scheduler_file: scheduler.json\nwait: 2s")
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs=options
        ),
        pytest.raises(DrDaskError, match="No worker reached the scheduler at tcp://127.0.0.1.* within 2 s"),
        context(tmp_path, cluster=str(tmp_path / "cluster.yaml")) as ctx,
    ):
        ctx.map("test", abs, [1])


def assert_needs_a_certificate(address):
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    link = socket.create_connection(("127.0.0.1", int(address.removeprefix("tls://127.0.0.1:"))))
    with (
        pytest.raises((ssl.SSLError, ConnectionError)),
        stranger.wrap_socket(link, suppress_ragged_eofs=False) as link,
    ):
        link.recv(1)


@pytest.mark.slow
def test_the_local_cluster_outlives_crashes_and_greed_and_leaves_nothing(out, caplog):
    def crash_on_three(number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 3 else number

    def greedy(_):
        held = np.ones(10**8)
        time.sleep(60)
        return len(held)

    before = set(psutil.Process().children(recursive=True))
    with context(out, workers=2, memory_limit="500MB") as ctx:
        results = ctx.map("test", crash_on_three, range(6), tolerate_crashes=True)
        assert isinstance(results.pop(3), KilledWorker) and results == [0, 1, 2, 4, 5]
        assert "was killed" in caplog.text
        results = ctx.map("test", crash_on_three, [3, 1, 3], tolerate_crashes=True)
        assert [type(result) for result in results] == [KilledWorker, int, KilledWorker]
        with pytest.raises(DrDaskError, match=r"workers have 500 MB. Give them more \(--memory-limit\)"):
            ctx.map("test", greedy, [0])
        assert ctx.map("test", abs, [-1]) == [1]
        assert_needs_a_certificate(ctx.pool.client.scheduler.address)
        assert_needs_a_certificate(ctx.map("test", lambda _: get_worker().address, [0])[0])
        started = set(psutil.Process().children(recursive=True)) - before
    assert started and not any(map(is_alive, started))


@pytest.mark.slow
def test_a_paused_worker_is_reported(tmp_path, caplog):
    def pause(_):
        worker = get_worker()
        worker.loop.add_callback(setattr, worker, "status", Status.paused)
        time.sleep(5)

    text = "class: distributed.LocalCluster\nworkers: 1\nmemory_limit: 2GB\noptions: {memory_limit: 0}"
    (tmp_path / "cluster.yaml").write_text(text)
    with context(tmp_path, cluster=str(tmp_path / "cluster.yaml")) as ctx:
        ctx.map("test", pause, [0])
    assert caplog.text.count("is paused") == 1


def test_a_killed_local_scheduler_is_a_clear_error(out):
    def kill_scheduler(_):
        min(psutil.Process().parent().children(), key=lambda one: (one.create_time(), one.pid)).kill()
        time.sleep(60)

    before = set(psutil.Process().children(recursive=True))
    with (
        pytest.raises(DrDaskError, match="scheduler .* same command resumes"),
        context(out, workers=1) as ctx,
    ):
        ctx.map("test", kill_scheduler, [0])
    assert not any(map(is_alive, set(psutil.Process().children(recursive=True)) - before))


def test_workers_that_never_reached_a_scheduler_end_with_their_launcher(tmp_path):
    with ExitStack() as stack, socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        (tmp_path / "address").write_text(f"tls://127.0.0.1:{unanswered.getsockname()[1]}")
        os.mkfifo(tmp_path / "address.new")  # The real scheduler never gets to write its own.
        order = {"keys": tls.new_keys(), "notice": f"{tmp_path}/address", "workers": 2, "memory_limit": 10**9}
        launcher = local.Launcher(stack, False)
        launcher.process.stdin.write(f"{json.dumps(order)}\n".encode())
        children = psutil.Process(launcher.process.pid).children
        workers = until(lambda: children() if len(children()) == 3 else [], 60)
        launcher.process.kill()
        assert len(workers) == 3 and until(lambda: not any(map(is_alive, workers)), 30)
