"""Translations of elementwise operators and reductions."""

from functools import reduce

import numpy as np

from dactylo.exporting.tflite.builder import (
    FLOAT,
    INT,
    TYPES,
    Node,
    Translation,
    Value,
    constant,
    integers,
    options,
)

_RENAMED = {
    "Abs": "ABS",
    "And": "LOGICAL_AND",
    "Cos": "COS",
    "Equal": "EQUAL",
    "Exp": "EXP",
    "Floor": "FLOOR",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Log": "LOG",
    "Neg": "NEG",
    "Not": "LOGICAL_NOT",
    "Or": "LOGICAL_OR",
    "Relu": "RELU",
    "Sigmoid": "LOGISTIC",
    "Sin": "SIN",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
    "Where": "SELECT_V2",
}
"""The ONNX operators that TFLite has under another name."""

_ERF_COEFFICIENTS = (1.12836017, 0.102920741, -0.000480095924, -0.000422458318, 3.31831048e-05)
"""erf(x) is tanh(x p(x²)) to within 4e-6 for this polynomial, a least-squares fit."""


def emit_binary(node: Node, kind: str, a: object, b: object, like: Value | None = None) -> Value:
    """Emit an Add, Sub, Mul or Div."""
    shapes = {each.shape for each in (a, b) if isinstance(each, Value) and each.shape}
    # LiteRT can broadcast over five axes, but Kaggle's older runtime crashes.
    node.require(len(shapes) < 2 or max(map(len, shapes)) < 5, "that broadcasts over five axes")
    return node.emit(kind.upper(), a, b, like=like, options=options(kind))


def emit_reduce(node: Node, operator: str, x: Value, axes: list[int], keep: bool = True) -> Value:
    """Emit a reduction over `axes`. `keep` is torch's `keepdim`."""
    axes = [axis % len(x.shape) for axis in axes]
    shape = tuple(
        1 if i in axes else size for i, size in enumerate(x.shape) if keep or i not in axes
    )
    op_options = options("Reducer", keepDims=keep)
    return node.emit(operator, x, integers(axes), like=x.like(shape), options=op_options)


def _sub(node: Node) -> Value:
    a, b = node.inputs
    if a.shape == b.shape or a.dtype != FLOAT:
        return emit_binary(node, "Sub", a, b)
    # Only ADD and MUL have fast kernels for broadcasting.
    negated = node.emit("NEG", b, like=b) if b.data is None else constant(-b.data)
    return emit_binary(node, "Add", a, negated)


def _pow(node: Node) -> Value:
    if (power := node.constant_input(1)) == 2:
        return emit_binary(node, "Mul", node.x, node.x)
    return (
        node.emit("SQRT", node.x) if power == 0.5 else node.emit("POW", node.x, np.float32(power))
    )


def _erf(node: Node) -> Value:
    # Past 4 the result is 1, and the polynomial would diverge.
    square = node.emit("MINIMUM", emit_binary(node, "Mul", node.x, node.x), 16.0)
    polynomial: object = _ERF_COEFFICIENTS[-1]
    for coefficient in _ERF_COEFFICIENTS[-2::-1]:
        polynomial = emit_binary(
            node, "Add", emit_binary(node, "Mul", square, polynomial), coefficient
        )
    return node.emit("TANH", emit_binary(node, "Mul", node.x, polynomial))


def _min_or_max(operator: str) -> Translation:
    """Make the translation of Min or Max, which take any number of inputs."""
    return lambda node: reduce(lambda a, b: node.emit(operator, a, b), node.inputs)


def _clip(node: Node) -> Value:
    x = node.x
    for operator, limit in ("MAXIMUM", node.optional_input(1)), ("MINIMUM", node.optional_input(2)):
        x = node.emit(operator, x, limit) if limit else x
    return x


def _cast(node: Node) -> Value:
    if node.x.dtype == node.out.dtype:
        return node.x
    kinds = {"inDataType": TYPES[node.x.dtype], "outDataType": TYPES[node.out.dtype]}
    return node.emit("CAST", node.x, options=options("Cast", **kinds))


def _axes(node: Node) -> tuple[list[int], bool]:
    """Return a reduction's axes, and whether it keeps them."""
    all_axes = [] if node.attributes.get("noop_with_empty_axes") else range(len(node.x.shape))
    return list(node.constant_input(1) or all_axes), bool(node.attributes.get("keepdims", 1))


def _reduction(operator: str) -> Translation:
    return lambda node: emit_reduce(node, operator, node.x, *_axes(node))


def _norm(node: Node) -> Value:
    squares = emit_binary(node, "Mul", node.x, node.x, node.x)
    return node.emit("SQRT", emit_reduce(node, "SUM", squares, *_axes(node)))


def _log_sum_exp(node: Node) -> Value:
    x, (axes, keep) = node.x, _axes(node)
    peak = emit_reduce(node, "REDUCE_MAX", x, axes)
    shifted = emit_binary(node, "Add", x, node.emit("NEG", peak, like=peak), x)
    total = emit_reduce(node, "SUM", node.emit("EXP", shifted, like=x), axes, keep)
    peak = peak if keep else emit_reduce(node, "SUM", peak, axes, keep)
    return emit_binary(node, "Add", node.emit("LOG", total), peak)


def _arg_max(node: Node) -> Value:
    node.require(not node.attributes.get("select_last_index"), "that takes the last index")
    axis, shape = node.axis(0), node.x.shape
    like = Value(INT, shape[:axis] + shape[axis + 1 :])
    op_options = options("ArgMax", outputType=TYPES[INT])
    best = node.emit("ARG_MAX", node.x, axis, like=like, options=op_options)
    return node.emit("EXPAND_DIMS", best, axis) if node.attributes.get("keepdims", 1) else best


def _top_k(node: Node) -> list[Value]:
    last = node.axis(-1) == len(node.x.shape) - 1
    node.require(last and node.attributes.get("largest", 1), "but for the last axis's largest")
    node.graph.add_many("TOPK_V2", [node.x, node.constant_input(1)[0]], node.outputs)
    return list(node.outputs)


def _cumulative_sum(node: Node) -> Value:
    flags = {name: bool(node.attributes.get(name)) for name in ("exclusive", "reverse")}
    return node.emit("CUMSUM", node.x, node.constant_input(1), options=options("Cumsum", **flags))


def _renamed(node: Node) -> Value:
    return node.emit(_RENAMED[node.operator], *node.inputs)


OPERATORS: dict[str, Translation] = {
    **dict.fromkeys(_RENAMED, _renamed),
    **dict.fromkeys(
        ("Add", "Mul", "Div"), lambda node: emit_binary(node, node.operator, *node.inputs)
    ),
    "ArgMax": _arg_max,
    "Cast": _cast,
    "Clip": _clip,
    "CumSum": _cumulative_sum,
    "Erf": _erf,
    "IsNaN": lambda node: node.emit("NOT_EQUAL", node.x, node.x),
    "Max": _min_or_max("MAXIMUM"),
    "Min": _min_or_max("MINIMUM"),
    "Pow": _pow,
    "Reciprocal": lambda node: emit_binary(node, "Div", 1.0, node.x),
    "ReduceL2": _norm,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _reduction("REDUCE_MAX"),
    "ReduceMean": _reduction("MEAN"),
    "ReduceMin": _reduction("REDUCE_MIN"),
    "ReduceSum": _reduction("SUM"),
    "Sub": _sub,
    "TopK": _top_k,
}
