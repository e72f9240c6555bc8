"""A database for text that need not fit in memory."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager


@contextmanager
def temporary_database() -> Iterator[sqlite3.Connection]:
    """Without a name, it is a temporary file that no kill leaves."""
    with closing(sqlite3.connect("")) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000")
        try:
            yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            raise OSError(errno.ENOSPC, "no room for the list of ids in TMPDIR") from None
