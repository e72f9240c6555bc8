"""A cluster that a class or a function makes for one run, such as a batch queue's."""

import os
import pkgutil
import signal
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dr_dask import temporary
from dr_dask.cluster import tls
from dr_dask.cluster.spec import Spec
from dr_dask.errors import DrDaskError, InputError
from dr_dask.planning.resources import Resources
from dr_dask.progress import log

if TYPE_CHECKING:
    from distributed import Client

KEY_FOLDER = "~/.cache/dr-dask"
_LOOPBACK = "127.0.0.1:0"


def factory(spec: Spec) -> Callable[..., Any]:
    ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        found = pkgutil.resolve_name(spec.cluster_class or "")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the cluster class {spec.cluster_class}: {error}. Check its spelling and "
            'install its package; for dask_jobqueue, in a clone of dr-dask: pip install ".[jobqueue]"'
        ) from None
    if signal.getsignal(signal.SIGINT) != ctrl_c:  # importing dask_jobqueue makes it exit with status 0
        signal.signal(signal.SIGINT, ctrl_c)
    if not callable(found):
        raise InputError(
            f"{spec.cluster_class} is not a class or a function. Give one such as dask_jobqueue.SLURMCluster."
        )
    return found


def declared_resources(spec: Spec) -> Resources:
    """The size that a cluster class will reach, from its options, with nothing started."""
    from dask.utils import parse_bytes
    from distributed.deploy.utils import nprocesses_nthreads

    options = spec.options
    threads, memory = options.get("threads_per_worker", 1), options.get("memory_limit", "unstated")
    try:
        if "cores" in options and "memory" in options:
            processes = options.get("processes") or nprocesses_nthreads(options["cores"])[0]
            threads, memory = options["cores"] // processes, parse_bytes(options["memory"]) // processes
        memory = spec.memory_limit or parse_bytes(memory)
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"The options of {spec.cluster_class} do not say how much memory a worker has. "
            "Give cores and memory among them, or memory_limit beside them."
        ) from None
    workers = spec.adaptive.maximum if spec.adaptive else spec.workers
    return Resources(workers or 1, spec.threads or max(1, threads), memory)


def start(spec: Spec, stack: ExitStack) -> tuple["Client", Callable[[], None]]:
    """The cluster stops when the stack closes. The function raises if the queue has refused its jobs."""
    from distributed import Client

    from dr_dask.cluster.sizing import keep_sized

    make = factory(spec)
    try:
        cluster = make(**_safe_options(make, spec, stack))
        stack.callback(_stop, cluster)
        policy = keep_sized(cluster, spec)
    except DrDaskError:
        raise
    except Exception as error:  # other people's classes raise what they like
        raise _not_started(spec, error) from None

    def check() -> None:
        if policy and policy.refusal:
            raise _not_started(spec, policy.refusal)

    return stack.enter_context(closing(Client(cluster, set_as_default=False))), check


def _not_started(spec: Spec, error: Exception) -> DrDaskError:
    blamed = InputError if isinstance(error, TypeError | ValueError) else DrDaskError
    return blamed(f"{spec.cluster_class} did not start: {error}\nCheck its options in the cluster file.")


def _stop(cluster: Any) -> None:
    from distributed import Status

    try:
        cluster.close()
    except AssertionError:  # Dask trips over a job that the queue refused, and would again at exit
        cluster.status = Status.closed
    except Exception as error:
        log.warning("The cluster did not stop cleanly (%s). Check that none of its jobs is left.", error)


def _safe_options(make: Any, spec: Spec, stack: ExitStack) -> dict[str, Any]:
    """The user's options, over defaults that open nothing to the network unauthenticated."""
    options = dict(spec.options)
    if spec.tls:
        options["security"] = tls.from_files(spec.tls)
    bases = {base.__name__ for base in getattr(make, "__mro__", ())}
    if "JobQueueCluster" in bases:
        return _for_batch_queue(make, options, stack)
    if "LocalCluster" in bases:
        defaults = {"n_workers": 0, "threads_per_worker": spec.threads or 1, "silence_logs": 100}
        return defaults | {"host": "127.0.0.1", "dashboard_address": _LOOPBACK} | options
    return options


def _for_batch_queue(make: Any, options: dict[str, Any], stack: ExitStack) -> dict[str, Any]:
    import dask

    def given(name: str) -> Any:
        section = options.get("config_name") or make.job_cls.config_name
        return options.get(name) or dask.config.get(f"jobqueue.{section}.{name}", None)

    options["scheduler_options"] = {"dashboard_address": _LOOPBACK, **(given("scheduler_options") or {})}
    options["worker_extra_args"] = ["--dashboard-address", _LOOPBACK, *(given("worker_extra_args") or [])]
    if not options.keys() & {"security", "protocol"}:
        options["security"] = _shared_keys(given("shared_temp_directory") or KEY_FOLDER, stack)
    return {"silence_logs": "critical"} | options


def _shared_keys(shared: str, stack: ExitStack) -> Any:
    """Keys for this run alone, in files that its jobs can read and other accounts cannot."""
    shared = os.path.abspath(os.path.expanduser(os.path.expandvars(shared)))
    os.makedirs(shared, exist_ok=True)
    folder = stack.enter_context(temporary.folder(shared))
    files = [Path(folder, "cert.pem"), Path(folder, "key.pem")]
    for file, text in zip(files, tls.new_keys(), strict=True):
        file.write_text(text)
    return tls.security(*map(str, files))
