"""Quantization of a float32 ONNX graph to fp16 or int8. Inputs and outputs keep their types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from dactylo.exporting.graphs import input_names
from dactylo.exporting.products import Product, find_products, large_tensors

INPUT_LEVELS = 127
WEIGHT_LEVELS = 64
"""The largest int8 weight. x86 without VNNI adds two products in 16 bits, so 127 would overflow."""


class Smoothing(NamedTuple):
    """Evens out a product's input channels, as in SmoothQuant (Xiao et al., 2023).

    The input becomes `(x - mean) / scale`, and the weights and the bias make up for that.
    """

    name: str
    mean: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class Int8Plan:
    """The products that need care, each by its `Product.matrix_name`."""

    smoothing: Mapping[str, Smoothing] = field(default_factory=dict)
    kept_in_float: frozenset[str] = frozenset()


def quantize(graph: bytes, precision: str, plan: Int8Plan | None = None) -> bytes:
    """Return the graph in `fp32`, `fp16` or `int8`."""
    if precision == "fp32":
        return graph
    model = onnx.load_from_string(graph)
    smaller = _Rewriter(model.graph).rewrite((plan or Int8Plan()) if precision == "int8" else None)
    model = helper.make_model(
        smaller, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    return bytes(model.SerializeToString())


class _Rewriter:
    """Rebuilds a graph with its large weights in int8 where an operator allows, or in fp16."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph, self._large = graph, large_tensors(graph)
        self._tensors = {t.name: t for t in graph.initializer if t.name not in self._large}
        self._nodes: dict[str, NodeProto] = {}
        self._tables: set[str] = set()

    def rewrite(self, int8: Int8Plan | None) -> GraphProto:
        graph, products = self._graph, {}
        if int8:
            chosen = (p for p in find_products(graph) if p.matrix_name not in int8.kept_in_float)
            products = {product.out: product for product in chosen}
            self._tables = {node.input[0] for node in graph.node if self._is_lookup(node)}
        for node in graph.node:
            if int8 and (product := products.get(node.output[0])):
                self._int8_product(product, int8.smoothing.get(product.matrix_name))
            elif int8 and self._is_lookup(node):
                self._int8_lookup(node.input[0], node.input[1], node.output[0])
            else:
                self._copy_node(node)
        return self._without_unused()

    def _is_lookup(self, node: NodeProto) -> bool:
        is_gather = node.op_type == "Gather" and not any(axis.i for axis in node.attribute)
        return (
            is_gather and node.input[0] in self._large and len(self._large[node.input[0]].dims) == 2
        )

    def _copy_node(self, node: NodeProto) -> None:
        """Copy a node. Its large weights are stored small, and widened once on loading."""
        for name in sorted((self._large.keys() & input_names(node)) - self._nodes.keys()):
            if name in self._tables:
                self._widen(*self._int8_table(name), name)
            else:
                half = self._store(f"{name}.fp16", self._weights(name).astype(np.float16))
                self._add("Cast", [half], name, to=TensorProto.FLOAT)
        self._nodes[node.output[0]] = node

    def _int8_product(self, product: Product, smoothing: Smoothing | None) -> None:
        add, store = self._add, self._store
        x, name, out = product.x, product.matrix_name, product.out
        if f"{name}.int8" not in self._tensors:
            matrix = product.matrix(self._large)
            if smoothing:
                store(f"{name}.shift", smoothing.mean @ matrix)
                matrix = smoothing.scale[:, None] * matrix
            quantized, scales = to_int8(matrix, 0, WEIGHT_LEVELS)
            store(f"{name}.int8", quantized)
            store(f"{name}.scales", scales[0])
        addends = [f"{name}.shift"] if smoothing else []
        if product.bias:
            self._copy_node(helper.make_node("Identity", [product.bias], [f"{out}.bias"]))
            addends.append(f"{out}.bias")
        if smoothing:
            mean = store(f"{smoothing.name}.mean", smoothing.mean)
            x = add("Sub", [x, mean], f"{x}.{smoothing.name}.centred")
            x = add("Mul", [x, store(f"{smoothing.name}.gain", 1 / smoothing.scale)], f"{x}.even")
        if addends:
            bias = add("Sum", addends, f"{out}.addend")
            add("Add", [self._int8_matmul(x, name, f"{out}.product"), bias], out)
        else:
            self._int8_matmul(x, name, out)

    def _int8_matmul(self, x: str, weights: str, out: str) -> str:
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
        step = store("int8.step", np.float32(1 / INPUT_LEVELS))
        zero = store("int8.zero", np.uint8(128))
        tokens = add(
            "QuantizeLinear", [add("Div", [x, peak], f"{x}.unit"), step, zero], f"{x}.uint8"
        )
        sums = add("MatMulInteger", [tokens, f"{weights}.int8", zero], f"{out}.int32")
        sums = add("Cast", [sums], f"{out}.sums", to=TensorProto.FLOAT)
        scale = add("Mul", [step, f"{weights}.scales"], f"{out}.scales")
        return add("Mul", [add("Mul", [sums, scale], f"{out}.scaled"), peak], out)

    def _int8_lookup(self, table: str, ids: str, out: str) -> None:
        """Add an embedding lookup. The table stays in int8, except for the rows that are read."""
        rows, scales = self._int8_table(table)
        rows = self._add("Gather", [rows, ids], f"{out}.int8")
        self._widen(rows, self._add("Gather", [scales, ids], f"{out}.scales"), out)

    def _int8_table(self, table: str) -> tuple[str, str]:
        names = f"{table}.rows", f"{table}.row_scales"
        if names[0] not in self._tensors:
            for name, values in zip(names, to_int8(self._weights(table), 1, 127), strict=True):
                self._store(name, values)
        return names

    def _widen(self, rows: str, scales: str, out: str) -> None:
        whole = self._add("Cast", [rows], f"{out}.whole", to=TensorProto.FLOAT)
        self._add("Mul", [whole, scales], out)

    def _without_unused(self) -> GraphProto:
        """Build the graph, without the float weights that only a replaced product read."""
        graph, nodes = self._graph, list[NodeProto]()
        used = {each.name for each in graph.output}
        for node in reversed(self._nodes.values()):
            if used.intersection(node.output):
                nodes.append(node)
                used |= input_names(node)
        tensors = [tensor for name, tensor in self._tensors.items() if name in used]
        used -= self._large.keys()
        shapes = [each for each in graph.value_info if each.name in used]
        return helper.make_graph(
            nodes[::-1], graph.name, graph.input, graph.output, tensors, "", shapes
        )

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
