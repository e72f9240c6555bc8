"""Clusters beyond this machine: a running scheduler, or a cluster class that we start and stop."""

import inspect
import json
import os
import pkgutil
import ssl
import warnings
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

from dr_dask.cluster.spec import Spec
from dr_dask.cluster.waiting import until
from dr_dask.errors import DrDaskError, InputError
from dr_dask.resources import Resources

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

    address = spec.address or _address_in(spec)
    address = address if "://" in address or not spec.tls else f"tls://{address}"
    timeout = min(spec.patience, CONNECT_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):  # preflight's job
            return Client(address, security=_security(spec), timeout=timeout, set_as_default=False)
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
    from distributed import Security

    if not spec.tls:
        return None
    try:
        ssl.create_default_context(cafile=spec.tls.ca_file).load_cert_chain(spec.tls.cert, spec.tls.key, "")
    except OSError as error:
        raise InputError(
            f"The files under tls are not a CA, a certificate and its key, in PEM: {error}"
        ) from None
    files = {"cert": spec.tls.cert, "key": spec.tls.key}
    roles = {
        f"tls_{role}_{kind}": files[kind] for role in ("client", "scheduler", "worker") for kind in files
    }
    return Security(require_encryption=True, tls_ca_file=spec.tls.ca_file, **roles)


def observed_resources(workers: list[dict[str, Any]]) -> Resources:
    """A running cluster's size. Tasks must suit the worker with the least memory for each thread."""
    sizes = [(w["nthreads"], w["memory_limit"] or w["nthreads"] * UNLIMITED_THREAD_BYTES) for w in workers]
    return Resources(len(sizes), *min(sizes, key=lambda size: size[1] / size[0]))


def cluster_class(spec: Spec) -> type:
    try:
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
        cluster = stack.enter_context(made(**_safe_options(made, spec)))
        keep_sized(cluster, spec, stack)
    except DrDaskError:
        raise
    except Exception as error:  # other people's classes raise what they like
        blamed = InputError if isinstance(error, TypeError | ValueError) else DrDaskError
        raise blamed(
            f"{spec.cluster_class} did not start: {error}\nCheck its options in the cluster file."
        ) from None
    return stack.enter_context(closing(Client(cluster, set_as_default=False)))


def _safe_options(made: type, spec: Spec) -> dict[str, Any]:
    """The user's options, over defaults that open nothing to the network unauthenticated."""
    options = dict(spec.options)
    if spec.tls:
        options["security"] = _security(spec)
    if any(base.__name__ == "JobQueueCluster" for base in inspect.getmro(made)):
        return _for_batch_queue(made, options)
    if any(base.__name__ == "LocalCluster" for base in inspect.getmro(made)):
        defaults = {"n_workers": 0, "threads_per_worker": spec.threads or 1, "silence_logs": 100}
        return defaults | {"host": "127.0.0.1", "dashboard_address": _LOOPBACK} | options
    return options


def _for_batch_queue(made: Any, options: dict[str, Any]) -> dict[str, Any]:
    import dask

    def given(name: str) -> Any:
        section = options.get("config_name") or made.job_cls.config_name
        return options.get(name) or dask.config.get(f"jobqueue.{section}.{name}", None)

    options["scheduler_options"] = {"dashboard_address": _LOOPBACK, **(given("scheduler_options") or {})}
    options["worker_extra_args"] = ["--dashboard-address", _LOOPBACK, *(given("worker_extra_args") or [])]
    if not options.keys() & {"security", "protocol"}:
        folder = os.path.expanduser(KEY_FOLDER)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        options |= {"security": True, "shared_temp_directory": given("shared_temp_directory") or folder}
    return {"silence_logs": "critical"} | options
