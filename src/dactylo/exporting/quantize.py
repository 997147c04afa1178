"""Smaller copies of a float32 graph. Inputs and outputs stay as they are."""

from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from dactylo.exporting.graphs import input_names

MIN_QUANTIZED_SIZE = 2048
"""Smaller tensors save nothing, and include the constants that must stay exact."""
_PRODUCT_STEPS = 64
"""x86 processors without VNNI add two products in 16 bits, and larger weights would overflow."""


def quantize(graph: bytes, precision: str) -> bytes:
    """The graph in `fp32`, `fp16` or `int8`."""
    if precision == "fp32":
        return graph
    model = onnx.load_from_string(graph)
    smaller = _Rewriter(model.graph).rewritten(int8=precision == "int8")
    model = helper.make_model(
        smaller, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    return bytes(model.SerializeToString())


class _Rewriter:
    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._large = {
            tensor.name: tensor
            for tensor in graph.initializer
            if tensor.data_type == TensorProto.FLOAT and np.prod(tensor.dims) >= MIN_QUANTIZED_SIZE
        }
        self._tensors = {t.name: t for t in graph.initializer if t.name not in self._large}
        self._nodes: dict[str, NodeProto] = {}

    def rewritten(self, int8: bool) -> GraphProto:
        graph = self._graph
        matrices = {name for name, tensor in self._large.items() if int8 and len(tensor.dims) == 2}
        for node in graph.node:
            by_row = node.op_type == "Gather" and not any(axis.i for axis in node.attribute)
            if node.op_type == "MatMul" and node.input[1] in matrices:
                self._product(node.input[0], node.input[1], node.output[0])
            elif by_row and node.input[0] in matrices:
                self._look_up(node.input[0], node.input[1], node.output[0])
            else:
                self._keep(node)
        nodes, tensors = list(self._nodes.values()), list(self._tensors.values())
        shapes = [each for each in graph.value_info if each.name not in self._large]
        return helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors, "", shapes)

    def _keep(self, node: NodeProto) -> None:
        """Its weights are stored in float16, and widened once when the graph loads."""
        for name in sorted(self._large.keys() & input_names(node)):
            half = self._store(f"{name}.fp16", self._weights(name).astype(np.float16))
            self._add("Cast", [half], name, to=TensorProto.FLOAT)
        self._nodes[node.output[0]] = node

    def _product(self, x: str, weights: str, out: str) -> None:
        """`[..., inputs]` times `[inputs, outputs]`, in 8-bit arithmetic.

        ONNX Runtime's own quantiser takes one scale for a whole batch, so that each text sways
        the others. Here each token has its own.
        """
        add, store = self._add, self._store
        sizes = add("Abs", [x], f"{x}.sizes")
        peak = add("ReduceMax", [sizes, store("int8.last_axis", np.array([-1]))], f"{x}.largest")
        peak = add("Max", [peak, store("int8.tiny", np.float32(1e-12))], f"{x}.peak")
        step, zero = store("int8.step", np.float32(1 / 127)), store("int8.zero", np.uint8(128))
        tokens = add(
            "QuantizeLinear", [add("Div", [x, peak], f"{x}.unit"), step, zero], f"{x}.uint8"
        )

        whole, scales = to_int8(self._weights(weights), 0, _PRODUCT_STEPS)
        sums = add("MatMulInteger", [tokens, store(f"{weights}.int8", whole), zero], f"{out}.int32")
        sums = add("Cast", [sums], f"{out}.sums", to=TensorProto.FLOAT)
        scale = add("Mul", [step, store(f"{weights}.scales", scales[0])], f"{out}.scales")
        add("Mul", [add("Mul", [sums, scale], f"{out}.scaled"), peak], out)

    def _look_up(self, table: str, ids: str, out: str) -> None:
        """An embedding table stays in int8, but for the rows that are looked up."""
        add, store = self._add, self._store
        whole, scales = to_int8(self._weights(table), 1, 127)
        rows = add("Gather", [store(f"{table}.rows", whole), ids], f"{out}.int8")
        scale = add("Gather", [store(f"{table}.row_scales", scales), ids], f"{out}.scales")
        add("Mul", [add("Cast", [rows], f"{out}.whole", to=TensorProto.FLOAT), scale], out)

    def _weights(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._large[name])

    def _store(self, name: str, values: np.ndarray | np.generic) -> str:
        self._tensors[name] = numpy_helper.from_array(np.asarray(values), name)
        return name

    def _add(self, operator: str, inputs: list[str], out: str, **attributes: Any) -> str:
        """A node that several products need is added once."""
        self._nodes.setdefault(out, helper.make_node(operator, inputs, [out], **attributes))
        return out


def to_int8(values: np.ndarray, axis: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """A matrix in int8, and for each of its lines along `axis` the scale that restores it."""
    scales = np.maximum(np.abs(values).max(axis=axis, keepdims=True), 1e-12) / steps
    scaled = values / scales
    return np.rint(scaled, out=scaled).astype(np.int8), scales
