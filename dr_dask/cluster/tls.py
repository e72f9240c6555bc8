"""Mutual TLS for Dask."""

import ssl
from typing import TYPE_CHECKING

from dr_dask.cluster.spec import Tls
from dr_dask.errors import InputError

if TYPE_CHECKING:
    from distributed import Security


def new_keys() -> tuple[str, str]:
    """A self-signed certificate and its key, as PEM text."""
    from distributed import Security

    made = Security.temporary()
    return made.tls_worker_cert, made.tls_worker_key


def from_files(files: Tls) -> "Security":
    try:
        ssl.create_default_context(cafile=files.ca_file).load_cert_chain(files.cert, files.key, "")
    except OSError as error:
        raise InputError(
            f"The files under tls are not a CA, a certificate and its key, in PEM: {error}"
        ) from None
    return security(files.cert, files.key, files.ca_file)


def security(cert: str, key: str | None, ca: str | None = None) -> "Security":
    """One certificate for every role, and its own CA unless there is another. Each is a path or PEM text."""
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    pairs = {f"tls_{role}_{kind}": pem for role in roles for kind, pem in (("cert", cert), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=ca or cert, **pairs)
