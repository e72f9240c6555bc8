"""The processor that kernels are compiled for: this one, or the one that Numba's variables name."""

import os
from functools import cache
from typing import NamedTuple

from llvmlite import binding as llvm


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def panel(self) -> int:
        """Float64 values in two registers. STRIP such rows keep both multipliers busy, in 16 registers."""
        return 16 if self.has("avx512f") else 8


@cache
def target() -> Processor:
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        name, features = "generic", ""
    if features is None:
        try:
            features = "" if name else llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot read them on every system.
            features = ""
    return Processor(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features)


def machine(of: Processor) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(of.triple).create_target_machine(
        of.name, of.features, opt=3, reloc="static" if of.triple.startswith("x86") else "default", jit=True
    )
