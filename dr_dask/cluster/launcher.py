"""The process behind a local cluster's workers.

It imports the libraries once, while the driver is still listing its source, and forks the workers from
itself, so that one starts or restarts in milliseconds. It never imports the user's script. The driver sends
one line of JSON, with this cluster's key. A second line, or the driver's death, ends everything.
"""

import asyncio
import gc
import importlib
import json
import multiprocessing
import os
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, takewhile
from multiprocessing.process import BaseProcess
from typing import Any

import dask
import psutil
from distributed import Worker

from dr_dask import temporary
from dr_dask.cluster import tls
from dr_dask.cluster.local import LOOPBACK, SETTINGS

PRELOAD = ("scipy.linalg", "dr_dask.stages.ingest")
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


def _supervise(folder: str, keys: tuple[str, str], address: str, workers: int, memory_limit: int) -> None:
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")

    def start() -> BaseProcess:
        process = context.Process(target=_work, args=(address, keys, memory_limit, folder))
        process.start()
        return process

    processes, dismissed = [start() for _ in range(workers)], threading.Event()
    threading.Thread(target=_await_dismissal, args=(dismissed,), daemon=True).start()
    try:
        while not dismissed.wait(WATCH_SECONDS) and all(p.exitcode != FAILED_TO_START for p in processes):
            processes = [process if _keep_within(process, memory_limit) else start() for process in processes]
    finally:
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


def _work(address: str, keys: tuple[str, str], memory_limit: int, folder: str) -> None:
    async def serve() -> None:
        place = {**LOOPBACK, "security": tls.security(*keys)}
        try:
            worker = await Worker(
                address, nthreads=1, memory_limit=memory_limit, local_directory=folder, **place
            )
        except Exception as error:
            print(repr(error), file=sys.stderr, flush=True)
            os._exit(FAILED_TO_START)
        await worker.finished()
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
