"""The kernels as machine code, which is kept on disk wherever it can be.

A file is named for the kernels' source and the processor, holds its own checksum, and appears by one rename.
So whatever happens to it costs one compilation. Numba is imported only to compile.
"""

import ctypes
import hashlib
import os
import struct
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from dr_dask.core.neighbors.processor import machine, target

HERE = Path(__file__).parent
_LOADING = threading.Lock()


class Kernel(NamedTuple):
    """A compiled function, which runs without the GIL."""

    name: str
    words: bytes = b""
    kept: tuple[Any, ...] = ()
    """The arrays that the words point to."""

    def given(self, *arguments: Any) -> "Kernel":
        return Kernel(self.name, self.words + encoded(arguments), self.kept + arguments)

    def __call__(self, *arguments: Any) -> None:
        with _LOADING:
            function = _function(self.name)
        function(self.words + encoded(arguments))


def table(structs: Iterable[Any]) -> np.ndarray:
    """An array of them for a kernel, valid for as long as they are kept."""
    return np.frombuffer(encoded(tuple(structs)), np.int64)


def encoded(value: Any) -> bytes:
    """An argument's words, valid for as long as its arrays are kept."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, tuple):
        return b"".join(map(encoded, value))
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("A kernel needs contiguous arrays.")
        return struct.pack("Q", value.ctypes.data)
    return struct.pack("d" if isinstance(value, float) else "q", value)


@cache
def _function(name: str) -> Callable[[bytes], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_engine().get_function_address(f"dr_dask_{name}"))


@cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine(target()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(cached(_compile)))
    engine.finalize_object()
    return engine


def _compile() -> bytes:
    from dr_dask.core.neighbors.kernels.compiler import compile_kernels

    return machine(target()).emit_object(compile_kernels())


def cached(make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this source and processor."""
    name = f"kernels-{hashlib.sha256(repr((_SOURCE, llvmlite.__version__, target())).encode()).hexdigest()}"
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            if stored[:32] == _checksum(name, stored[32:]):
                return stored[32:]
    code = make()
    if _source() == _SOURCE:  # Otherwise the package was updated under this process.
        any(_save(folder / name, _checksum(name, code) + code) for folder in _folders())
    return code


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _save(path: Path, content: bytes) -> bool:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "dr-dask")
        return
    yield HERE / "__pycache__"
    with suppress(RuntimeError):  # A user may have no home.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dr-dask")


def _source() -> bytes:
    """Kernels import nothing of the package but these files."""
    paths = [HERE / "structs.py", HERE / "processor.py", *sorted(HERE.glob("kernels/[!.]*.py"))]
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).digest()


_SOURCE = _source()
