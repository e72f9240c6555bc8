"""Telling a damaged file from a fault that may pass."""

import lzma
import struct
import tarfile
import zipfile
import zlib

DAMAGED_ARCHIVE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, struct.error)


def is_damage(error: OSError) -> bool:
    """gzip and bz2 report damage as an OSError with no number."""
    return error.errno is None and not isinstance(error, ConnectionError | TimeoutError)
