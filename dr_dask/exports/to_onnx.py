"""The transform as an ONNX graph: `rows` in, the delivered `embedding` out, float64 between."""

from typing import IO, Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from dr_dask.core.coding import row_bytes
from dr_dask.exports.steps import MARK, Steps, takes_float32
from dr_dask.pipeline.saved import SavedModel

OPSET, IR_VERSION = 17, 8
TYPES = {
    "float64": TensorProto.DOUBLE,
    "float32": TensorProto.FLOAT,
    "float16": TensorProto.FLOAT16,
    "int8": TensorProto.INT8,
    "binary": TensorProto.UINT8,
}


class _Chain:
    """Nodes that each take the last one's output."""

    def __init__(self) -> None:
        self.last = "rows"
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def then(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand is an earlier output's name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [self.last, *names], [output], **attributes))
        self.last = output
        return output

    def to_unit_length(self) -> None:
        rows = self.last
        self.then("Mul", rows)
        self.then("ReduceSum", [1])
        self.then("Sqrt")
        lengths, self.last = self.then("Max", np.finfo(float).tiny), rows
        self.then("Div", lengths)

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def write(steps: Steps, saved: SavedModel, file: IO[bytes]) -> None:
    chain = _Chain()
    given = chain.then("Cast", to=TensorProto.DOUBLE)
    if steps.fill is not None:
        chain.then("Abs")
        chain.then("Less", np.inf)
        chain.then("Where", given, steps.fill)
    if steps.normalize:
        chain.to_unit_length()
    if steps.components is None:
        chain.then("Slice", [0], [steps.dims], [1])
    else:
        chain.then("Sub", steps.mean)
        chain.then("MatMul", steps.components.T)
    chain.then("Div", steps.scale)
    if steps.cosine:
        chain.to_unit_length()
    _quantize(chain, steps)
    chain.nodes.append(helper.make_node("Cast", [chain.last], ["embedding"], to=TYPES[steps.precision]))
    width = row_bytes(steps.dims, "binary") if steps.precision == "binary" else steps.dims
    taken = TensorProto.FLOAT if takes_float32(saved) else TensorProto.DOUBLE
    rows = helper.make_tensor_value_info("rows", taken, ["row", steps.features])
    embedding = helper.make_tensor_value_info("embedding", TYPES[steps.precision], ["row", width])
    graph = helper.make_graph(chain.nodes, saved.method, [rows], [embedding], chain.constants)
    versions: dict[str, Any] = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": IR_VERSION}
    file.write(helper.make_model(graph, producer_name=MARK, **versions).SerializeToString())


def _quantize(chain: _Chain, steps: Steps) -> None:
    if steps.precision == "int8":
        chain.then("Sub", steps.centre)
        chain.then("Div", steps.step)
        chain.then("Round")
        chain.then("Clip", -128.0, 127.0)
    if steps.precision == "binary":
        chain.then("Greater", steps.centre)
        chain.then("Cast", to=TensorProto.FLOAT)
        chain.then("MatMul", np.packbits(np.eye(steps.dims, dtype=bool), axis=1).astype(np.float32))
