"""Quantization of a float32 ONNX graph to fp16 or int8. Inputs and outputs keep their types."""

from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from dactylo.exporting.graphs import input_names

MIN_QUANTIZED_SIZE = 2048
"""Smaller tensors save nothing, and include the constants that must stay exact."""
_MATMUL_LEVELS = 64
"""The largest int8 weight. x86 without VNNI adds two products in 16 bits, so 127 would overflow."""


def quantize(graph: bytes, precision: str) -> bytes:
    """Return the graph in `fp32`, `fp16` or `int8`."""
    if precision == "fp32":
        return graph
    model = onnx.load_from_string(graph)
    smaller = _Rewriter(model.graph).rewrite(int8=precision == "int8")
    model = helper.make_model(
        smaller, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    return bytes(model.SerializeToString())


class _Rewriter:
    """Rebuilds a graph with its large weights in int8 where an operator allows, or in fp16."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._large = {
            tensor.name: tensor
            for tensor in graph.initializer
            if tensor.data_type == TensorProto.FLOAT and np.prod(tensor.dims) >= MIN_QUANTIZED_SIZE
        }
        self._tensors = {t.name: t for t in graph.initializer if t.name not in self._large}
        self._nodes: dict[str, NodeProto] = {}

    def rewrite(self, int8: bool) -> GraphProto:
        graph = self._graph
        matrices = {name for name, tensor in self._large.items() if int8 and len(tensor.dims) == 2}
        for node in graph.node:
            is_lookup = node.op_type == "Gather" and not any(axis.i for axis in node.attribute)
            if node.op_type == "MatMul" and node.input[1] in matrices:
                self._int8_matmul(node.input[0], node.input[1], node.output[0])
            elif is_lookup and node.input[0] in matrices:
                self._int8_embedding(node.input[0], node.input[1], node.output[0])
            else:
                self._copy_node(node)
        nodes, tensors = list(self._nodes.values()), list(self._tensors.values())
        shapes = [each for each in graph.value_info if each.name not in self._large]
        return helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors, "", shapes)

    def _copy_node(self, node: NodeProto) -> None:
        """Copy a node. Its large weights are stored in float16, and cast back once on loading."""
        for name in sorted(self._large.keys() & input_names(node)):
            half = self._store(f"{name}.fp16", self._weights(name).astype(np.float16))
            self._add("Cast", [half], name, to=TensorProto.FLOAT)
        self._nodes[node.output[0]] = node

    def _int8_matmul(self, x: str, weights: str, out: str) -> None:
        """Add `[..., inputs]` times `[inputs, outputs]` in int8, with dynamic quantization.

        ONNX Runtime's own quantizer takes one scale for a whole batch, so that each text affects
        the others' scores. Here each token has its own scale.
        """
        add, store = self._add, self._store
        magnitudes = add("Abs", [x], f"{x}.sizes")
        peak = add(
            "ReduceMax", [magnitudes, store("int8.last_axis", np.array([-1]))], f"{x}.largest"
        )
        peak = add("Max", [peak, store("int8.tiny", np.float32(1e-12))], f"{x}.peak")
        step, zero = store("int8.step", np.float32(1 / 127)), store("int8.zero", np.uint8(128))
        tokens = add(
            "QuantizeLinear", [add("Div", [x, peak], f"{x}.unit"), step, zero], f"{x}.uint8"
        )

        quantized, scales = to_int8(self._weights(weights), 0, _MATMUL_LEVELS)
        sums = add(
            "MatMulInteger", [tokens, store(f"{weights}.int8", quantized), zero], f"{out}.int32"
        )
        sums = add("Cast", [sums], f"{out}.sums", to=TensorProto.FLOAT)
        scale = add("Mul", [step, store(f"{weights}.scales", scales[0])], f"{out}.scales")
        add("Mul", [add("Mul", [sums, scale], f"{out}.scaled"), peak], out)

    def _int8_embedding(self, table: str, ids: str, out: str) -> None:
        """Add an embedding lookup. The table stays in int8, except for the rows that are read."""
        add, store = self._add, self._store
        quantized, scales = to_int8(self._weights(table), 1, 127)
        rows = add("Gather", [store(f"{table}.rows", quantized), ids], f"{out}.int8")
        scale = add("Gather", [store(f"{table}.row_scales", scales), ids], f"{out}.scales")
        add("Mul", [add("Cast", [rows], f"{out}.whole", to=TensorProto.FLOAT), scale], out)

    def _weights(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._large[name])

    def _store(self, name: str, values: np.ndarray | np.generic) -> str:
        self._tensors[name] = numpy_helper.from_array(np.asarray(values), name)
        return name

    def _add(self, operator: str, inputs: list[str], out: str, **attributes: Any) -> str:
        """Add a node, unless it is there already because several products share an input."""
        self._nodes.setdefault(out, helper.make_node(operator, inputs, [out], **attributes))
        return out


def to_int8(values: np.ndarray, axis: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Quantize a matrix symmetrically to ±`levels`. Return it with its scales.

    Each scale covers the values along `axis`.
    """
    scales = np.maximum(np.abs(values).max(axis=axis, keepdims=True), 1e-12) / levels
    scaled = values / scales
    return np.rint(scaled, out=scaled).astype(np.int8), scales
