"""Turning the kernels into one LLVM module that needs neither Numba nor Python to run."""

from collections.abc import Callable
from inspect import get_annotations
from typing import Any, get_args

import numba
from llvmlite import binding as llvm
from numba import types

from dr_dask.core.neighbors.kernels import chaining, exact, meeting, packing, pictures, product, sweep, tree
from dr_dask.core.neighbors.processor import machine, target

ENTRIES = (
    packing.centre_rows,
    packing.pack,
    chaining.link_copies,
    exact.offer_all,
    exact.scan,
    meeting.begin,
    meeting.meet,
    meeting.conclude,
    product.estimate,
    product.project,
    sweep.rank,
    sweep.search,
    tree.arrange,
    pictures.blur,
    pictures.interpolate,
    pictures.pool_edges,
    pictures.slope_products,
)


def compile_kernels() -> llvm.ModuleRef:
    """Each entry becomes `dr_dask_NAME(words)`, where the words are its arguments' fields in order."""
    module = llvm.parse_assembly(_entry(ENTRIES[0]))
    for kernel in ENTRIES[1:]:
        module.link_in(llvm.parse_assembly(_entry(kernel)))
    # Once the rest is private, LLVM sees that nothing raises, and drops Numba's handling of exceptions.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith(("dr_dask_", "llvm.")):
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine(target()), llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    for name in [function.name for function in module.functions if function.is_declaration]:
        if not name.startswith("llvm."):  # Left by Numba's debugging options, on paths that never run.
            module.link_in(llvm.parse_assembly(f'define void @"{name}"() {{ unreachable }}'))
    return module


def _entry(kernel: Callable[..., None]) -> str:
    def entry(words: Any) -> None:
        kernel(*words[0])

    arguments = [_type(hint) for name, hint in get_annotations(kernel).items() if name != "return"]
    compiled = numba.cfunc(types.void(types.CPointer(types.Tuple(arguments))), error_model="numpy")(entry)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = f"dr_dask_{kernel.__name__}"
    return str(module)


def _type(hint: Any) -> Any:
    if hint in (int, float):
        return types.int64 if hint is int else types.float64
    if get_args(hint):
        element = get_args(hint)[1]
        return types.CPointer(_type(element) if issubclass(element, tuple) else numba.from_dtype(element))
    return types.NamedTuple([_type(field) for field in get_annotations(hint).values()], hint)
