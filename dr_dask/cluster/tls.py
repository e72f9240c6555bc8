"""Mutual TLS for Dask."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Security


def new_keys() -> tuple[str, str]:
    """A self-signed certificate and its key, as PEM text."""
    from distributed import Security

    made = Security.temporary()
    return made.tls_worker_cert, made.tls_worker_key


def security(cert: str, key: str | None, ca: str | None = None) -> "Security":
    """One certificate for every role, and its own CA unless there is another. Each is a path or PEM text."""
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    pairs = {f"tls_{role}_{kind}": pem for role in roles for kind, pem in (("cert", cert), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=ca or cert, **pairs)
