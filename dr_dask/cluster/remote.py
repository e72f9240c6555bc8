"""A scheduler that is already running."""

import json
import math
import re
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dr_dask.cluster import tls
from dr_dask.cluster.spec import Spec
from dr_dask.cluster.waiting import until
from dr_dask.errors import DrDaskError, InputError
from dr_dask.planning.resources import Resources

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 20
UNLIMITED_THREAD_BYTES = 2_000_000_000
"""What a thread is taken to have on a worker that states no limit."""
UNBOUNDED_WORKERS = 256
"""What an adaptive cluster without a maximum is planned for."""


def connect(spec: Spec, patience: float) -> "Client":
    from distributed import Client, __version__
    from distributed.versions import VersionMismatchWarning

    class TidyClient(Client):
        def start(self, **options: Any) -> None:
            try:
                super().start(**options)
            except BaseException:
                self.close()  # left to the collector, this would hang at exit
                raise

    address = spec.address or _address_in(spec.scheduler_file or "", patience)
    address = address if "://" in address or not spec.tls else f"tls://{address}"
    timeout, security = min(patience, CONNECT_SECONDS), spec.tls and tls.from_files(spec.tls)
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):  # preflight's job
            return TidyClient(address, security=security, timeout=timeout, set_as_default=False)
    except OSError as error:
        raise DrDaskError(
            f"Cannot connect to the scheduler at {address}: {error.__cause__ or error}\n"
            "Check that it is running, and that the address and any certificates are the right ones."
        ) from None
    except Exception as error:
        if re.search("TLS|encryption|address scheme", str(error)):
            raise InputError(
                f"Cannot connect to {address}: {error}\nA tls:// address needs the tls section of a "
                "cluster.yaml, and that section needs a tls:// address."
            ) from None
        raise DrDaskError(
            f"The scheduler at {address} seems to have another version of Dask than {__version__}, which is "
            f"here. It answered: {error!r}. Install the same versions on every machine."
        ) from None


def _address_in(path: str, patience: float) -> str:
    """The scheduler may have been started a moment ago, and not have written its file yet."""

    def address() -> str | None:
        with suppress(OSError, ValueError, KeyError, TypeError), open(path) as file:
            return json.load(file)["address"]
        return None

    if found := until(address, patience):
        return found
    raise DrDaskError(f"{path} names no scheduler after {patience:g} s. Start the scheduler.")


def promised_workers(client: "Client") -> int:
    """As many as a caller's own cluster has asked for, or may grow to."""
    from distributed import Adaptive

    # A cluster has no method that tells its limits, but it holds the policy that has them.
    held = getattr(client.cluster, "__dict__", {}).values()
    limits = [policy.maximum for policy in held if isinstance(policy, Adaptive) and policy.state != "stopped"]
    most = [int(limit) if math.isfinite(limit) else UNBOUNDED_WORKERS for limit in limits]
    return max([len(getattr(client.cluster, "plan", ())), *most])


def observed_resources(workers: list[dict[str, Any]], promised: int) -> Resources:
    """Tasks must suit the worker with the least memory for each thread."""
    sizes = [(w["nthreads"], w["memory_limit"] or w["nthreads"] * UNLIMITED_THREAD_BYTES) for w in workers]
    return Resources(max(len(sizes), promised), *min(sizes, key=lambda size: size[1] / size[0]))
