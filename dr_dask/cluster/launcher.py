"""The process behind a local cluster.

It imports the libraries once, while the driver is still listing its source, and forks the scheduler and
the workers from itself, so that one starts in milliseconds. It never imports the user's script. The driver
sends one line of JSON, with this cluster's key. A second line, or the death of driver or scheduler, ends all.
"""

import asyncio
import gc
import importlib
import json
import math
import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, takewhile
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Scheduler, Worker

from dr_dask import temporary
from dr_dask.cluster import tls
from dr_dask.cluster.local import LOOPBACK, SETTINGS, address_in
from dr_dask.cluster.waiting import until
from dr_dask.store.location import Location

PRELOAD = ("scipy.linalg", "dr_dask.stages.ingest.array_rows")
"""Any more are named in the arguments."""
WHILE_WAITING = ("dr_dask.stages.ingest.decoder", "dr_dask.stages.ingest.picture_rows")
"""Imported only if the driver is still busy, as it is with a long listing of images."""
WATCH_SECONDS = 0.1
FAILED_TO_START = 70


def main() -> None:
    # A buffer would swallow the second line. The thread ends before anything is forked.
    with open(0, "rb", buffering=0, closefd=False) as driver, ThreadPoolExecutor(1) as reading:
        line = reading.submit(driver.readline)
        for module in chain(PRELOAD, sys.argv[1:], takewhile(lambda _: not line.done(), WHILE_WAITING)):
            importlib.import_module(module)
    gc.freeze()
    if order := line.result().strip():
        with temporary.folder() as folder:
            _supervise(folder, **json.loads(order))
    os._exit(0)


def _supervise(folder: str, keys: tuple[str, str], notice: str, workers: int, memory_limit: int) -> None:
    """The scheduler leaves its address in the file `notice`."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")

    def start(server: Callable[..., Awaitable[Any]]) -> BaseProcess:
        process = context.Process(target=_serve, args=(partial(server, Path(notice)), keys, folder))
        process.start()
        return process

    scheduler, worker = start(_scheduler), partial(_worker, memory_limit, folder)
    processes, dismissed = [start(worker) for _ in range(workers)], threading.Event()
    threading.Thread(target=_await_dismissal, args=(dismissed,), daemon=True).start()
    try:
        while not dismissed.wait(WATCH_SECONDS) and all(p.exitcode != FAILED_TO_START for p in processes):
            if not scheduler.is_alive():
                print("their scheduler failed or was killed", file=sys.stderr, flush=True)
                return
            processes = [one if _keep_within(one, memory_limit) else start(worker) for one in processes]
    finally:
        processes.append(scheduler)
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


def _await_dismissal(dismissed: threading.Event) -> None:
    os.read(0, 1)  # not sys.stdin, whose lock a forked worker would inherit in the held state
    dismissed.set()


def _keep_within(process: BaseProcess, memory_limit: int) -> bool:
    """Kill a worker that is over its limit. Is it still there?"""
    with suppress(psutil.Error):
        if process.is_alive() and psutil.Process(process.pid).memory_info().rss > memory_limit:
            process.kill()
    return process.is_alive()


async def _scheduler(notice: Path, **place: Any) -> Any:
    scheduler = await Scheduler(port=0, dashboard=False, **place)
    Location.of(notice).write_bytes(scheduler.address.encode())
    return scheduler


async def _worker(memory_limit: int, folder: str, notice: Path, **place: Any) -> Any:
    address = until(partial(address_in, notice), math.inf)
    return await Worker(address, nthreads=1, memory_limit=memory_limit, local_directory=folder, **place)


def _serve(start: Callable[..., Awaitable[Any]], keys: tuple[str, str], folder: str) -> None:
    async def serve() -> None:
        try:
            server = await start(**LOOPBACK, security=tls.security(*keys))
        except Exception as error:
            print(repr(error), file=sys.stderr, flush=True)
            os._exit(FAILED_TO_START)
        await server.finished()
        os._exit(0)

    tempfile.tempdir = folder  # A killed worker's files, such as Dask's copy of the key, then go with it.
    dask.config.set(SETTINGS)
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    gc.enable()
    asyncio.run(serve())


def _end_with_launcher() -> None:
    """A worker that has yet to reach its scheduler would try for ever."""
    if launcher := multiprocessing.parent_process():
        launcher.join()
        os._exit(0)
