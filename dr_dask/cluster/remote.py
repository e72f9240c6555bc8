"""Clusters beyond this machine: a running scheduler, or a cluster class that we start and stop."""

import inspect
import json
import os
import pkgutil
import ssl
import tempfile
import warnings
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dr_dask.cluster import tls
from dr_dask.cluster.signals import keeping_ctrl_c
from dr_dask.cluster.spec import Spec
from dr_dask.cluster.waiting import until
from dr_dask.errors import DrDaskError, InputError
from dr_dask.planning.resources import Resources
from dr_dask.progress import log

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 20
UNLIMITED_THREAD_BYTES = 2_000_000_000
"""What a thread is taken to have on a worker that states no limit."""
KEY_FOLDER = "~/.cache/dr-dask"
_LOOPBACK = "127.0.0.1:0"


def connect(spec: Spec) -> "Client":
    """A client of a running scheduler."""
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    class TidyClient(Client):
        def start(self, **options: Any) -> None:
            try:
                super().start(**options)
            except BaseException:
                self.close()  # left to the collector, this would hang at exit
                raise

    address = spec.address or _address_in(spec)
    address = address if "://" in address or not spec.tls else f"tls://{address}"
    timeout = min(spec.patience, CONNECT_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):  # preflight's job
            return TidyClient(address, security=_security(spec), timeout=timeout, set_as_default=False)
    except (TypeError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot connect to {address}: {error}\nA tls:// address needs the tls section of a "
            "cluster.yaml, and that section needs a tls:// address."
        ) from None
    except OSError as error:
        raise DrDaskError(
            f"Cannot connect to the scheduler at {address}: {error.__cause__ or error}\n"
            "Check that it is running, and that the address and any certificates are the right ones."
        ) from None


def _address_in(spec: Spec) -> str:
    """The scheduler may have been started a moment ago, and not have written its file yet."""

    def address() -> str | None:
        with suppress(OSError, ValueError, KeyError, TypeError), open(spec.scheduler_file or "") as file:
            return json.load(file)["address"]
        return None

    if found := until(address, spec.patience):
        return found
    raise DrDaskError(
        f"{spec.scheduler_file} names no scheduler after {spec.patience:g} s. Start the scheduler."
    )


def _security(spec: Spec) -> Any:
    if not spec.tls:
        return None
    try:
        ssl.create_default_context(cafile=spec.tls.ca_file).load_cert_chain(spec.tls.cert, spec.tls.key, "")
    except OSError as error:
        raise InputError(
            f"The files under tls are not a CA, a certificate and its key, in PEM: {error}"
        ) from None
    return tls.security(spec.tls.cert, spec.tls.key, spec.tls.ca_file)


def observed_resources(workers: list[dict[str, Any]]) -> Resources:
    """A running cluster's size. Tasks must suit the worker with the least memory for each thread."""
    sizes = [(w["nthreads"], w["memory_limit"] or w["nthreads"] * UNLIMITED_THREAD_BYTES) for w in workers]
    return Resources(len(sizes), *min(sizes, key=lambda size: size[1] / size[0]))


def cluster_class(spec: Spec) -> type:
    try:
        with keeping_ctrl_c():
            found = pkgutil.resolve_name(spec.cluster_class or "")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the cluster class {spec.cluster_class}: {error}. Check its spelling and "
            'install its package; for dask_jobqueue, in a clone of dr-dask: pip install ".[jobqueue]"'
        ) from None
    if not inspect.isclass(found):
        raise InputError(f"{spec.cluster_class} is not a class. Give one such as dask_jobqueue.SLURMCluster.")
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


def start(spec: Spec, stack: ExitStack) -> "Client":
    """Start a cluster of the given class. It stops when the stack closes."""
    from distributed import Client

    from dr_dask.cluster.sizing import keep_sized

    made = cluster_class(spec)
    try:
        cluster = made(**_safe_options(made, spec, stack))
        stack.callback(_stop, cluster)
        keep_sized(cluster, spec, stack)
    except DrDaskError:
        raise
    except Exception as error:  # other people's classes raise what they like
        blamed = InputError if isinstance(error, TypeError | ValueError) else DrDaskError
        raise blamed(
            f"{spec.cluster_class} did not start: {error}\nCheck its options in the cluster file."
        ) from None
    return stack.enter_context(closing(Client(cluster, set_as_default=False)))


def _stop(cluster: Any) -> None:
    from distributed import Status

    try:
        cluster.close()
    except AssertionError:  # Dask trips over a job that the queue refused, and would again at exit
        cluster.status = Status.closed
    except Exception as error:
        log.warning("The cluster did not stop cleanly (%s). Check that none of its jobs is left.", error)


def _safe_options(made: type, spec: Spec, stack: ExitStack) -> dict[str, Any]:
    """The user's options, over defaults that open nothing to the network unauthenticated."""
    options = dict(spec.options)
    if spec.tls:
        options["security"] = _security(spec)
    if any(base.__name__ == "JobQueueCluster" for base in inspect.getmro(made)):
        return _for_batch_queue(made, options, stack)
    if any(base.__name__ == "LocalCluster" for base in inspect.getmro(made)):
        defaults = {"n_workers": 0, "threads_per_worker": spec.threads or 1, "silence_logs": 100}
        return defaults | {"host": "127.0.0.1", "dashboard_address": _LOOPBACK} | options
    return options


def _for_batch_queue(made: Any, options: dict[str, Any], stack: ExitStack) -> dict[str, Any]:
    import dask

    def given(name: str) -> Any:
        section = options.get("config_name") or made.job_cls.config_name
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
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=shared, ignore_cleanup_errors=True))
    files = [Path(folder, "cert.pem"), Path(folder, "key.pem")]
    for file, text in zip(files, tls.new_keys(), strict=True):
        file.write_text(text)
    return tls.security(*map(str, files))
