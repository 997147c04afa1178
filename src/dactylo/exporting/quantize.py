"""Finding the matrix products and the lookups of an ONNX graph that have constant weights.

In BERT and its relatives, a few channels are tens of times as large as the rest. They set each
token's scale, and leave the other channels only a few of the 256 levels.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from dactylo.exporting.graphs import input_names
from dactylo.runtime import Session

MIN_QUANTIZED_SIZE = 2048
"""Smaller tensors save nothing, and include the constants that must stay exact."""


class Product(NamedTuple):
    """`out = x @ weights + bias`, by the names of those values. `x` is `[..., inputs]`."""

    x: str
    weights: str
    transposed: bool
    """Whether `weights` is stored as `[outputs, inputs]`."""
    bias: str | None
    out: str
    lookup: tuple[str, str, str] | None = None
    """A table, ids and a shape, if `x` is only whole rows of a constant table, side by side."""

    @property
    def matrix_name(self) -> str:
        """The same for all the products that share a matrix, as ALBERT's layers do."""
        return self.weights + ".T" * self.transposed

    def matrix(self, tensors: Mapping[str, TensorProto]) -> np.ndarray:
        """Return the weights as `[inputs, outputs]`."""
        values = numpy_helper.to_array(tensors[self.weights])
        return values.T if self.transposed else values


def large_tensors(graph: GraphProto) -> dict[str, TensorProto]:
    return {
        tensor.name: tensor
        for tensor in graph.initializer
        if tensor.data_type == TensorProto.FLOAT and np.prod(tensor.dims) >= MIN_QUANTIZED_SIZE
    }


def _find_lookups(graph: GraphProto) -> dict[str, tuple[str, str]]:
    """Map the result of each lookup in a large table to that table and the ids."""
    tables = {name for name, tensor in large_tensors(graph).items() if len(tensor.dims) == 2}
    return {
        node.output[0]: (node.input[0], node.input[1])
        for node in graph.node
        if node.op_type == "Gather"
        and node.input[0] in tables
        and not any(axis.i for axis in node.attribute)
    }


def find_products(graph: GraphProto) -> list[Product]:
    """List the products that are worth running in int8.

    A classifier's head is left out, as it is small and nothing averages out its errors.
    """
    shapes = {name: t.dims for name, t in large_tensors(graph).items() if len(t.dims) == 2}
    matrices = {name: (name, False) for name in shapes}
    products, lookups, reshaped = [], _find_lookups(graph), {}
    outputs = {each.name for each in graph.output}
    for node in graph.node:
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Reshape" and node.input[0] in lookups:
            reshaped[node.output[0]] = (*lookups[node.input[0]], node.input[1])
        if node.op_type == "Transpose" and node.input[0] in matrices:
            if settings.get("perm") != [0, 1]:
                name, transposed = matrices[node.input[0]]
                matrices[node.output[0]] = name, not transposed
            continue
        is_gemm = (
            node.op_type == "Gemm"
            and (settings.get("alpha", 1), settings.get("beta", 1), settings.get("transA", 0))
            == (1, 1, 0)
            and node.output[0] not in outputs
        )
        if (is_gemm or node.op_type == "MatMul") and node.input[1] in matrices:
            x, weights, *bias = node.input
            name, transposed = matrices[weights]
            transposed ^= bool(settings.get("transB"))
            lookup = reshaped.get(x)
            if lookup and shapes[name][transposed] % shapes[lookup[0]][1]:
                lookup = None
            products.append(
                Product(x, name, transposed, next(iter(bias), None), node.output[0], lookup)
            )
    return products


INPUT_LEVELS = 127
WEIGHT_LEVELS = 64
"""The largest int8 weight. x86 without VNNI adds two products in 16 bits, so 127 would overflow."""
_ZERO_POINT = 128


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


def for_cuda(graph: bytes) -> bytes:
    """Return the graph with its int8 products in fp16, which a GPU's tensor cores run.

    ONNX Runtime's CUDA provider has no kernel for their uint8 inputs, and would send each to the
    CPU. fp16 holds both factors exactly, so the stored calibration and thresholds still apply.
    """
    model = onnx.load_from_string(graph)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    casts = {node.input[0]: node for node in model.graph.node if node.op_type == "Cast"}
    products = {n.output[0]: n for n in model.graph.node if n.op_type == "MatMulInteger"}
    if not products:
        return graph
    # With weights this small, no sum is larger than the width of its input, and none overflows.
    divisor = _ZERO_POINT * WEIGHT_LEVELS
    for name in {node.input[1] for node in products.values()}:
        weights = (numpy_helper.to_array(tensors[name]) / np.float32(divisor)).astype(np.float16)
        tensors[name].CopyFrom(numpy_helper.from_array(weights, name))
    for name, value in ("cuda.zero", np.float16(_ZERO_POINT)), ("cuda.gain", np.float32(divisor)):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    nodes, make = [], helper.make_node
    for node in model.graph.node:
        if (out := node.output[0]) in products:
            nodes += [
                make("Cast", [node.input[0]], [f"{out}.fp16"], to=TensorProto.FLOAT16),
                make("Sub", [f"{out}.fp16", "cuda.zero"], [f"{out}.signed"]),
                make("MatMul", [f"{out}.signed", node.input[1]], [f"{out}.small"]),
                make("Cast", [f"{out}.small"], [f"{out}.fp32"], to=TensorProto.FLOAT),
                make("Mul", [f"{out}.fp32", "cuda.gain"], casts[out].output),
            ]
        elif products.keys().isdisjoint(node.input):
            nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


class _Rewriter:
    """Rebuilds a graph with its large weights in int8 where an operator allows, or in fp16."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph, self._large = graph, large_tensors(graph)
        self._tensors = {t.name: t for t in graph.initializer if t.name not in self._large}
        self._nodes: dict[str, NodeProto] = {}
        self._zero = self._store("int8.zero", np.uint8(_ZERO_POINT))

    def rewrite(self, int8: Int8Plan | None) -> GraphProto:
        graph = self._graph
        chosen = (
            p for p in find_products(graph) if int8 and p.matrix_name not in int8.kept_in_float
        )
        products, lookups = {p.out: p for p in chosen}, _find_lookups(graph) if int8 else {}
        static = {p.lookup[0] for p in products.values() if p.lookup}
        for node in graph.node:
            product, lookup = products.get(node.output[0]), lookups.get(node.output[0])
            if product and product.lookup:
                self._static_product(product, *product.lookup)
            elif product and int8:
                self._dynamic_product(product, int8.smoothing.get(product.matrix_name))
            elif lookup:
                look_up = self._lookup_by_column if lookup[0] in static else self._lookup_by_row
                look_up(*lookup, node.output[0])
            else:
                self._copy_node(node)
        return self._without_unused()

    def _copy_node(self, node: NodeProto) -> None:
        self._keep_in_float(input_names(node))
        self._nodes[node.output[0]] = node

    def _keep_in_float(self, names: Iterable[str]) -> None:
        """Store any large weights among `names` in float16, to be cast back once on loading."""
        for name in sorted((self._large.keys() & names) - self._nodes.keys()):
            half = self._store(f"{name}.fp16", self._weights(name).astype(np.float16))
            self._add("Cast", [half], name, to=TensorProto.FLOAT)

    def _dynamic_product(self, product: Product, smoothing: Smoothing | None) -> None:
        """Add a product in int8, whose input is quantized as the graph runs.

        ONNX Runtime's own quantizer takes one scale for a whole batch, so that each text affects
        the others' scores. Here each token has its own scale.
        """
        add, store = self._add, self._store
        x, name, addends = product.x, product.matrix_name, []
        if smoothing:
            mean = store(f"{smoothing.name}.mean", smoothing.mean)
            x = add("Sub", [x, mean], f"{x}.{smoothing.name}.centred")
            x = add("Mul", [x, store(f"{smoothing.name}.gain", 1 / smoothing.scale)], f"{x}.even")
            addends.append(store(f"{name}.shift", smoothing.mean @ product.matrix(self._large)))
        magnitudes = add("Abs", [x], f"{x}.sizes")
        peak = add(
            "ReduceMax", [magnitudes, store("int8.last_axis", np.array([-1]))], f"{x}.largest"
        )
        peak = add("Max", [peak, store("int8.tiny", np.float32(1e-12))], f"{x}.peak")
        step = store("int8.step", np.float32(1 / INPUT_LEVELS))
        tokens = add(
            "QuantizeLinear", [add("Div", [x, peak], f"{x}.unit"), step, self._zero], f"{x}.uint8"
        )
        sums = self._integer_product(
            product, tokens, step, name, smoothing.scale if smoothing else None
        )
        self._finish_product(product, add("Mul", [sums, peak], f"{product.out}.product"), addends)

    def _static_product(self, product: Product, table: str, ids: str, shape: str) -> None:
        """Add a product in int8 that takes its input straight from an 8-bit table."""
        rows, scales = self._table_by_column(table)
        x = self._add("Gather", [rows, ids], f"{product.x}.rows")
        x = self._add("Reshape", [x, shape], f"{product.x}.uint8")
        inputs = len(product.matrix(self._large))
        input_scales = np.resize(numpy_helper.to_array(self._tensors[scales]), inputs)
        # The step is 1. ONNX Runtime fuses the scaling and the bias only if that is no constant.
        size = self._add("Size", [x], f"{x}.size")
        size = self._add("Cast", [size], f"{x}.count", to=TensorProto.FLOAT)
        step, name = self._add("Sign", [size], f"{x}.step"), f"{product.matrix_name}.{table}"
        sums = self._integer_product(product, x, step, name, input_scales)
        self._finish_product(product, sums, [])

    def _integer_product(
        self, product: Product, x: str, step: str, name: str, input_scales: np.ndarray | None
    ) -> str:
        """Multiply uint8 inputs, each `step` times `input_scales` apart, by the weights in int8."""
        if f"{name}.int8" not in self._tensors:
            matrix = product.matrix(self._large)
            matrix = matrix if input_scales is None else input_scales[:, None] * matrix
            quantized, scales = to_int8(matrix, 0, WEIGHT_LEVELS)
            self._store(f"{name}.int8", quantized)
            self._store(f"{name}.scales", scales[0])
        add, out = self._add, product.out
        sums = add("MatMulInteger", [x, f"{name}.int8", self._zero], f"{out}.int32")
        sums = add("Cast", [sums], f"{out}.sums", to=TensorProto.FLOAT)
        scale = add("Mul", [step, f"{name}.scales"], f"{out}.scales")
        return add("Mul", [sums, scale], f"{out}.scaled")

    def _finish_product(self, product: Product, value: str, addends: list[str]) -> None:
        """Add the bias and any other constants to `value`, as the product's output."""
        if addends := [*addends, *filter(None, [product.bias])]:
            self._keep_in_float(addends)
            self._add("Add", [value, self._add("Sum", addends, f"{product.out}.bias")], product.out)
        else:
            self._add("Identity", [value], product.out)

    def _lookup_by_row(self, table: str, ids: str, out: str) -> None:
        """Add an embedding lookup. The table stays in int8, except for the rows that are read."""
        add, store = self._add, self._store
        quantized, scales = to_int8(self._weights(table), 1, INPUT_LEVELS)
        rows = add("Gather", [store(f"{table}.rows", quantized), ids], f"{out}.int8")
        scale = add("Gather", [store(f"{table}.row_scales", scales), ids], f"{out}.scales")
        add("Mul", [add("Cast", [rows], f"{out}.whole", to=TensorProto.FLOAT), scale], out)

    def _lookup_by_column(self, table: str, ids: str, out: str) -> None:
        """Add a lookup in a table that a static product reads too."""
        add, (rows, scales) = self._add, self._table_by_column(table)
        rows = add("Gather", [rows, ids], f"{out}.uint8")
        one = self._store("int8.one", np.float32(1))
        add("Mul", [add("DequantizeLinear", [rows, one, self._zero], f"{out}.whole"), scales], out)

    def _table_by_column(self, table: str) -> tuple[str, str]:
        """Store a table as a product's input, in uint8. Return its name and that of its scales."""
        quantized, scales = to_int8(self._weights(table), 0, INPUT_LEVELS)
        rows = self._store(f"{table}.uint8", (quantized + np.int16(_ZERO_POINT)).astype(np.uint8))
        return rows, self._store(f"{table}.column_scales", scales[0])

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


_MAX_ROWS = 256
"""The inputs on which each product's error is measured."""


@dataclass(frozen=True)
class Outliers:
    """Each of the dicts is keyed by `Product.matrix_name`."""

    smoothing: dict[str, Smoothing]
    errors: dict[str, float]
    """The mean squared error that remains after smoothing, relative to the output's variance."""
    costs: dict[str, int]
    """The multiplications for each token."""

    def plan(self, float_share: float) -> Int8Plan:
        """Keep the worst products in float, up to this share of all their multiplications."""
        budget, kept = float_share * sum(self.costs.values()), set()
        for name in sorted(self.errors, key=lambda name: -self.errors[name] / self.costs[name]):
            if self.costs[name] <= budget:
                budget -= self.costs[name]
                kept.add(name)
        return Int8Plan(self.smoothing, frozenset(kept))


def find_outliers(graph: bytes, feeds: Iterable[Mapping[str, np.ndarray]]) -> Outliers:
    """Run a float32 graph on `feeds`, which should have no padding, and measure its products."""
    model = onnx.load_from_string(graph)
    tensors, readers = large_tensors(model.graph), defaultdict[str, list[Product]](list)
    for product in find_products(model.graph):
        readers[product.x].append(product)
    inputs = _record(model, list(readers), feeds)

    # Queries, keys and values share one input, and ALBERT's layers share one set of matrices.
    groups = defaultdict[tuple[str, ...], list[str]](list)
    for x, products in readers.items():
        groups[tuple(each.matrix_name for each in products)].append(x)
    found = Outliers({}, {}, {})
    for names, xs in groups.items():
        rows = np.concatenate([inputs[x] for x in xs])
        matrices = [product.matrix(tensors) for product in readers[xs[0]]]
        smoothing = _fit_smoothing(names[0], rows, np.hstack(matrices))
        rows = np.random.default_rng(0).permutation(rows)[:_MAX_ROWS]
        errors = [_error(rows, matrix) for matrix in matrices]
        centred = (rows - smoothing.mean) / smoothing.scale
        smoothed = [_error(centred, smoothing.scale[:, None] * matrix) for matrix in matrices]
        if sum(smoothed) < sum(errors):
            found.smoothing.update(dict.fromkeys(names, smoothing))
            errors = smoothed
        found.errors.update(zip(names, errors, strict=True))
        found.costs.update(zip(names, (len(xs) * each.size for each in matrices), strict=True))
    return found


def _record(
    model: onnx.ModelProto, names: Sequence[str], feeds: Iterable[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return the named values on all the feeds, each as `[rows, channels]`."""
    if not names:
        return {}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = Session(model.SerializeToString())
    runs = zip(*(session.run(names, dict(feed)) for feed in feeds), strict=True)
    return {
        name: np.concatenate([each.reshape(-1, each.shape[-1]) for each in values])
        for name, values in zip(names, runs, strict=True)
    }


def _fit_smoothing(name: str, rows: np.ndarray, matrix: np.ndarray) -> Smoothing:
    """Share each channel's size equally between `[rows, inputs]` and `[inputs, outputs]`."""
    sizes, weights = rows.std(axis=0), np.sqrt(np.square(matrix).mean(axis=1))
    # A channel that is quiet on the sample may not be on other texts, so none is amplified much.
    sizes = sizes.clip(min=max(np.median(sizes), 1e-6))
    weights = weights.clip(min=max(np.median(weights) / 100, 1e-6))
    return Smoothing(name, rows.mean(axis=0), np.sqrt(sizes / weights).astype(np.float32))


def _error(rows: np.ndarray, matrix: np.ndarray) -> float:
    x = np.multiply(*to_int8(rows, 1, INPUT_LEVELS))
    weights = np.multiply(*to_int8(matrix, 0, WEIGHT_LEVELS))
    exact = rows @ matrix
    # The median leaves out the output's own outliers, beside which any error would look small.
    return float(np.square(x @ weights - exact).mean() / max(np.median(exact.var(axis=0)), 1e-12))
