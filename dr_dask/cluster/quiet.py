"""Less of Dask's chatter and start-up work, for as long as a block lasts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_dask_logs() -> Iterator[None]:
    """What users need to know of a cluster's troubles reaches them as a DrDaskError."""
    import distributed  # noqa: F401  (importing it sets the levels)

    loggers = [logging.getLogger(name) for name in ("distributed", "dask_jobqueue", "tornado", "asyncio")]
    loggers += [logging.getLogger(name) for name in ("distributed.client", "tornado.application")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def without_optional_imports() -> Iterator[None]:
    """Dask's handshake imports pandas only to compare its version: 0.3 s and 70 MB in every process."""
    from distributed import versions

    optional, versions.optional_packages = versions.optional_packages, []
    try:
        yield
    finally:
        versions.optional_packages = optional
