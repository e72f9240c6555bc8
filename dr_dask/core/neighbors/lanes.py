"""Fixed-width vectors for Numba kernels.

These are LLVM's portable vectors: it splits them into whatever registers the processor has (AVX-512, AVX2,
SSE, NEON). Offsets count elements from the start of a C-contiguous array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic
"""Its stubs keep the first parameter, which callers do not pass."""


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")

    @property
    def suffix(self) -> str:
        return f"v{self.count}f{self.dtype.bitwidth}"


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        )


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lanes: Lanes) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(lanes).as_pointer())


def _splat(builder: Any, vector_type: Any, value: Any) -> Any:
    one = builder.insert_element(ir.Constant(vector_type, ir.Undefined), value, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector_type.count), None)
    return builder.shuffle_vector(one, one, zeros)


def _call(builder: Any, name: str, returns: Any, arguments: list[Any], **flags: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **flags)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], lanes), align=4)

    return lanes(array, types.intp, count), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values[0], values[1], lanes), align=4)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def add_product(_: Any, total: Any, lanes: Any, value: Any) -> Any:
    """total + lanes * value."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        operands = [values[1], _splat(builder, values[0].type, values[2]), values[0]]
        return _call(builder, f"llvm.fmuladd.{total.suffix}", values[0].type, operands)

    return total(total, lanes, total.dtype), generate


@intrinsic
def add_squared_difference(_: Any, total: Any, lanes: Any, value: Any) -> Any:
    """total + (value - lanes)²."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        difference = builder.fsub(_splat(builder, values[0].type, values[2]), values[1])
        return _call(
            builder, f"llvm.fmuladd.{total.suffix}", values[0].type, [difference, difference, values[0]]
        )

    return total(total, lanes, total.dtype), generate


@intrinsic
def add_squared_gap(_: Any, total: Any, lanes: Any, low: Any, high: Any) -> Any:
    """total + (the distance from lanes to the interval low..high)²."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        inside = values[1]
        for comparison, value in ((">", values[2]), ("<", values[3])):
            edge = _splat(builder, inside.type, value)
            inside = builder.select(builder.fcmp_ordered(comparison, inside, edge), inside, edge)
        gap = builder.fsub(values[1], inside)
        return _call(builder, f"llvm.fmuladd.{total.suffix}", gap.type, [gap, gap, values[0]])

    return total(total, lanes, total.dtype, total.dtype), generate


@intrinsic
def infinite_where_equal(_: Any, lanes: Any, value: Any) -> Any:
    """Infinity in the lanes that equal value, and zero in the others."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vector = values[0].type
        equal = builder.fcmp_ordered("==", values[0], _splat(builder, vector, values[1]))
        return builder.select(equal, _splat(builder, vector, vector.element(float("inf"))), vector(None))

    return lanes(lanes, lanes.dtype), generate


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmin.{lanes.suffix}"
        return _call(builder, name, values[0].type.element, [values[0]], fastmath=("nnan", "nsz"))

    return lanes.dtype(lanes), generate


@intrinsic
def at_most(_: Any, lanes: Any, limit: Any) -> Any:
    """A bit for each lane that is no greater than the limit, which is a number or lanes."""
    limit = limit if limit == lanes else lanes.dtype

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        limits = values[1] if limit == lanes else _splat(builder, values[0].type, values[1])
        bits = builder.bitcast(builder.fcmp_ordered("<=", values[0], limits), ir.IntType(lanes.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, limit), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate
