"""Pointers and fixed-width vectors for Numba kernels.

These are LLVM's portable vectors: it splits them into whatever registers the processor has (AVX-512, AVX2,
SSE, NEON). Offsets count elements, and are not checked. `+`, `-` and `*` take lanes or a number on the right;
they are never fused, so that every processor rounds alike, and whole numbers wrap around.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types

from dr_dask.core.neighbors.processor import target

intrinsic: Any = extending.intrinsic
"""Its stubs keep the first parameter, which callers do not pass."""
kernel: Any = extending.register_jitable(error_model="numpy")
inlined: Any = extending.register_jitable(error_model="numpy", forceinline=True)
BYTE, SHORT, WORD, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
AVX512 = {"pmadd.ub.sw": "pmaddubs.w", "pmadd.wd": "pmaddw.d", "pmulhu.w": "pmulhu.w"}
"""LLVM's names of AVX2's instructions, and of the same ones at twice the width."""


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count, self.real = dtype, count, isinstance(dtype, types.Float)
        self.suffix = f"v{count}{'f' if self.real else 'i'}{dtype.bitwidth}"
        super().__init__(f"Lanes({dtype}, {count})")


@extending.register_model(Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _pick(builder: Any, one: Any, other: Any, places: Any) -> Any:
    return builder.shuffle_vector(one, other, ir.VectorType(WORD, len(places))(list(places)))


def _splat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, WORD(0))
    return _pick(builder, one, one, [0] * count)


def _call(builder: Any, name: str, returns: Any, arguments: list[Any], **flags: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def _emitting(signature: Any, emit: Any) -> Any:
    """What Numba wants of an intrinsic, whose code is emit(builder, the result's LLVM type, *arguments)."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return emit(builder, context.get_value_type(signature.return_type), *values)

    return signature, generate


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    return _emitting(pointer(pointer, types.intp), lambda builder, _, base, by: builder.gep(base, [by]))


@intrinsic
def view(_: Any, pointer: Any, dtype: Any) -> Any:
    signature = types.CPointer(dtype.instance_type)(pointer, dtype)
    return _emitting(signature, lambda builder, result, base, _: builder.bitcast(base, result))


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    def emit(builder: Any, _: Any, base: Any) -> None:
        address = builder.bitcast(base, BYTE.as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, WORD(0), WORD(2), WORD(1)])

    return _emitting(types.void(pointer), emit)


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, offset: Any, count: Any) -> Any:
    def emit(builder: Any, result: Any, base: Any, by: Any, _: Any) -> Any:
        return builder.load(builder.bitcast(builder.gep(base, [by]), result.as_pointer()), align=1)

    if not isinstance(count, types.IntegerLiteral):
        return None
    return _emitting(Lanes(pointer.dtype, count.literal_value)(pointer, types.intp, count), emit)


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    signature = Lanes(value, count.literal_value)(value, count)
    return _emitting(signature, lambda builder, result, value, _: _splat(builder, value, result.count))


@intrinsic
def store(_: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    def emit(builder: Any, _: Any, base: Any, by: Any, lanes: Any) -> None:
        builder.store(lanes, builder.bitcast(builder.gep(base, [by]), lanes.type.as_pointer()), align=1)

    return _emitting(types.void(pointer, types.intp, lanes), emit)


@intrinsic
def converted(_: Any, lanes: Any, dtype: Any) -> Any:
    """To floats, or to whole numbers that hold the values or their low bits."""
    to = Lanes(dtype.instance_type, lanes.count)

    def emit(builder: Any, result: Any, values: Any, _: Any) -> Any:
        wider = to.dtype.bitwidth > lanes.dtype.bitwidth
        if lanes.real:
            cast = (builder.fpext if wider else builder.fptrunc) if to.real else builder.fptosi
        else:
            cast = builder.uitofp if to.real else builder.zext if wider else builder.trunc
        return cast(values, result)

    return _emitting(to(lanes, dtype), emit)


def _lanewise(operation: Any) -> Any:
    """An intrinsic of lanes, and of other lanes or a number, from operation(builder, real, one, other)."""

    def typed(_: Any, lanes: Any, other: Any) -> Any:
        def emit(builder: Any, _: Any, one: Any, two: Any) -> Any:
            return operation(
                builder, lanes.real, one, two if other == lanes else _splat(builder, two, lanes.count)
            )

        return _emitting(lanes(lanes, lanes if other == lanes else lanes.dtype), emit)

    return intrinsic(typed)


def _overload(python: Any, name: str) -> None:
    apply = _lanewise(lambda builder, real, *both: getattr(builder, f"f{name}" if real else name)(*both))
    extending.overload(python, jit_options={"forceinline": True})(
        lambda one, other: (lambda one, other: apply(one, other)) if isinstance(one, Lanes) else None
    )


for _name in ("add", "sub", "mul"):
    _overload(getattr(operator, _name), _name)
    _overload(getattr(operator, f"i{_name}"), _name)


def _choosing(comparison: str) -> Any:
    """Of floats, where a NaN gives way to the second, or of unsigned numbers."""

    def choose(builder: Any, real: bool, one: Any, other: Any) -> Any:
        compare = builder.fcmp_ordered if real else builder.icmp_unsigned
        return builder.select(compare(comparison, one, other), one, other)

    return _lanewise(choose)


smaller, larger = map(_choosing, "<>")


def _of_floats(name: str) -> Any:
    def typed(_: Any, lanes: Any) -> Any:
        function = f"llvm.{name}.{lanes.suffix}"
        return _emitting(lanes(lanes), lambda builder, result, x: _call(builder, function, result, [x]))

    return intrinsic(typed)


magnitude, rounded, roots = map(_of_floats, ("fabs", "rint", "sqrt"))


@inlined
def within(lanes: Any, low: Any, high: Any) -> Any:
    """Even of a NaN, so that nothing later can go astray."""
    return larger(smaller(lanes, high), low)


@intrinsic
def add_product(_: Any, total: Any, lanes: Any, value: Any) -> Any:
    """total + lanes * value, fused where the processor can. The value may be lanes too."""

    def emit(builder: Any, result: Any, sums: Any, one: Any, other: Any) -> Any:
        operands = [one, other if value == lanes else _splat(builder, other, total.count), sums]
        return _call(builder, f"llvm.fmuladd.{total.suffix}", result, operands)

    return _emitting(total(total, lanes, lanes if value == lanes else total.dtype), emit)


@inlined
def squared(lanes: Any) -> Any:
    return lanes * lanes


@intrinsic
def pairwise_sum(_: Any, lanes: Any) -> Any:
    """((a + b) + (c + d)) + ..."""

    def emit(builder: Any, _: Any, sums: Any) -> Any:
        while (count := sums.type.count) > 1:
            sums = builder.fadd(*(_pick(builder, sums, sums, range(odd, count, 2)) for odd in (0, 1)))
        return builder.extract_element(sums, WORD(0))

    return _emitting(lanes.dtype(lanes), emit)


@intrinsic
def add_pairs(_: Any, total: Any, halves: Any, pair: Any) -> Any:
    """total + each lane's two signed halves times the pair's two, which are 0 to 255. Sums wrap around.

    A pair of bytes comes twice over, so that 32 bits can be copied to every lane straight from memory.
    """

    def emit(builder: Any, result: Any, total: Any, halves: Any, pair: Any) -> Any:
        if not target().has("avx2"):
            return builder.add(total, _portable_pairs(builder, result, halves, pair))
        name = "pmadd.ub.sw" if halves.type.element == BYTE else "pmadd.wd"
        return builder.add(total, _x86(builder, name, pair, halves, result.element))

    return _emitting(total(total, halves, types.uint32), emit)


def _x86(builder: Any, name: str, repeated: Any, lanes: Any, element: Any = SHORT) -> Any:
    """An instruction on each register of the lanes, and one that is filled with the bits of `repeated`."""
    bits, name = (512, f"avx512.{AVX512[name]}.512") if target().has("avx512bw") else (256, f"avx2.{name}")
    size, result = bits // lanes.type.element.width, ir.VectorType(element, bits // element.width)
    parts = [_pick(builder, lanes, lanes, range(at, at + size)) for at in range(0, lanes.type.count, size)]
    register = builder.bitcast(_splat(builder, repeated, bits // repeated.type.width), parts[0].type)
    parts = [_call(builder, f"llvm.x86.{name}", result, [register, part]) for part in parts]
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [_pick(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
    return parts[0]


def _portable_pairs(builder: Any, result: Any, halves: Any, pair: Any) -> Any:
    whole, bits = result.element, result.element.width // 2
    both, pair, shift = builder.bitcast(halves, result), builder.trunc(pair, whole), result(bits)
    first, second = builder.ashr(builder.shl(both, shift), shift), builder.ashr(both, shift)
    low, high = (builder.and_(part, whole(255)) for part in (pair, builder.lshr(pair, whole(bits))))
    return builder.add(
        builder.mul(first, _splat(builder, low, result.count)),
        builder.mul(second, _splat(builder, high, result.count)),
    )


@intrinsic
def add_weighted(_: Any, total: Any, lanes: Any, weight: Any) -> Any:
    """total + lanes * weight // 65536, and at most 65535."""

    def emit(builder: Any, result: Any, sums: Any, lanes: Any, weight: Any) -> Any:
        if target().has("avx2"):
            high = _x86(builder, "pmulhu.w", weight, lanes)
        else:
            wide = ir.VectorType(WORD, total.count)
            factors = (builder.zext(factor, wide) for factor in (lanes, _splat(builder, weight, total.count)))
            high = builder.trunc(builder.lshr(builder.mul(*factors), wide(16)), result)
        return _call(builder, f"llvm.uadd.sat.{total.suffix}", result, [sums, high])

    return _emitting(total(total, lanes, total.dtype), emit)


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, result: Any, values: Any) -> Any:
        if not lanes.real:
            return _call(builder, f"llvm.vector.reduce.umin.{lanes.suffix}", result, [values])
        return _call(builder, f"llvm.vector.reduce.fmin.{lanes.suffix}", result, [values], fastmath=("nnan",))

    return _emitting(lanes.dtype(lanes), emit)


@intrinsic
def at_most(_: Any, lanes: Any, limit: Any) -> Any:
    """A bit for each lane that is no greater than the limit, which is a number or lanes."""
    limit = limit if limit == lanes else lanes.dtype

    def emit(builder: Any, _: Any, values: Any, limits: Any) -> Any:
        limits = limits if limit == lanes else _splat(builder, limits, lanes.count)
        compare = builder.fcmp_ordered if lanes.real else builder.icmp_unsigned
        return builder.zext(builder.bitcast(compare("<=", values, limits), ir.IntType(lanes.count)), LONG)

    return _emitting(types.int64(lanes, limit), emit)


@intrinsic
def equal(_: Any, lanes: Any, value: Any) -> Any:
    """A bit for each of 64 lanes that holds this whole number."""

    def emit(builder: Any, _: Any, values: Any, value: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned("==", values, _splat(builder, value, lanes.count)), LONG)

    return _emitting(types.int64(lanes, lanes.dtype), emit)


@intrinsic
def shifted(_: Any, lanes: Any, before: Any) -> Any:
    """Each lane's predecessor. The first one's is the last of `before`."""
    places = range(lanes.count - 1, 2 * lanes.count - 1)
    return _emitting(lanes(lanes, lanes), lambda builder, _, own, before: _pick(builder, before, own, places))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return _emitting(types.int64(types.int64), lambda builder, _, bits: builder.cttz(bits, ir.IntType(1)(0)))


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return _emitting(types.int64(types.int64), lambda builder, _, bits: builder.ctpop(bits))


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """Of a float32, as a signed number."""
    return _emitting(
        types.int32(types.float32), lambda builder, result, value: builder.bitcast(value, result)
    )


@intrinsic
def square_root(_: Any, value: Any) -> Any:
    signature = types.float64(types.float64)
    return _emitting(signature, lambda builder, result, x: _call(builder, "llvm.sqrt.f64", result, [x]))
