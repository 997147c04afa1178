"""Translations of the operators that reshape, slice and gather, or make tensors from shapes."""

from collections.abc import Sequence

import numpy as np

from dactylo.exporting.tflite.builder import (
    INT,
    TYPES,
    Node,
    Translation,
    Value,
    constant,
    integers,
    options,
)

_END = np.iinfo(INT).max


def emit_transpose(node: Node, x: Value, order: Sequence[int]) -> Value:
    if x.data is not None:
        return constant(x.data.transpose(order))
    like = x.like(tuple(x.shape[axis] for axis in order))
    return node.emit("TRANSPOSE", x, integers(order), like=like)


def _static_reshape(node: Node) -> Value | None:
    """Reshape the input to the output's declared shape, or return None if that is ambiguous.

    A constant shape keeps the tensors after it static, so their memory is planned once.
    """
    if node.out.shape.count(None) > 1 or 0 in node.out.shape:
        return None
    return node.reshaped(node.x, [-1 if size is None else size for size in node.out.shape])


def _reshape(node: Node) -> Value:
    return _static_reshape(node) or node.emit("RESHAPE", *node.inputs)


def _squeeze(node: Node) -> Value:
    op_options = options("Squeeze", squeezeDims=node.constant_input(1, []))
    return _static_reshape(node) or node.emit("SQUEEZE", node.x, options=op_options)


def _unsqueeze(node: Node) -> Value:
    if reshaped := _static_reshape(node):
        return reshaped
    x = node.x
    for axis in sorted(axis % len(node.out.shape) for axis in node.constant_input(1)):
        x = node.emit("EXPAND_DIMS", x, axis, like=x.like((*x.shape[:axis], 1, *x.shape[axis:])))
    return x


def _shape(node: Node) -> Value:
    rank = len(node.x.shape)
    start, end, _ = slice(node.attributes.get("start"), node.attributes.get("end")).indices(rank)
    op_options = options("Shape", outType=TYPES[INT])
    shape = node.emit("SHAPE", node.x, like=Value(INT, (rank,)), options=op_options)
    return node.emit("GATHER", shape, integers(range(start, end)), options=options("Gather"))


def _expand(node: Node) -> Value:
    x, shape = node.inputs
    if None not in node.out.shape:
        return node.emit("BROADCAST_TO", x, list(node.out.shape))
    # ONNX reads a 1 as "whatever size the input has".
    input_shape = node.emit(
        "SHAPE", x, like=Value(INT, (len(x.shape),)), options=options("Shape", outType=TYPES[INT])
    )
    broadcast_shape = node.emit(
        "BROADCAST_ARGS", input_shape, shape, like=Value(INT, (len(node.out.shape),))
    )
    return node.emit("BROADCAST_TO", x, broadcast_shape)


def _concat(node: Node) -> Value:
    return node.emit(
        "CONCATENATION", *node.inputs, options=options("Concatenation", axis=node.axis(0))
    )


def _split(node: Node) -> list[Value]:
    axis = node.axis(0)
    sizes = [each.shape[axis] for each in node.outputs]
    node.require(None not in sizes, "into parts of unknown sizes")
    op_options = options("SplitV", numSplits=len(sizes))
    node.graph.add_many("SPLIT_V", [node.x, sizes, axis], node.outputs, op_options)
    return list(node.outputs)


def _slice(node: Node) -> Value:
    rank, count = len(node.x.shape), node.inputs[1].shape[0] or 0
    axes = [axis % rank for axis in node.constant_input(3, range(count))]
    node.require(min(node.constant_input(4, [1])) > 0, "that steps backwards")

    def for_every_axis(values: Value, default: int) -> Value:
        """Extend values for the sliced axes to all axes, as `STRIDED_SLICE` needs them."""
        indices = [axes.index(axis) if axis in axes else count for axis in range(rank)]
        if values.data is not None:
            return constant(np.append(values.data, default)[indices])
        like, op_options = Value(INT, (count + 1,)), options("Concatenation")
        extended = node.emit("CONCATENATION", values, [default], like=like, options=op_options)
        return node.emit(
            "GATHER", extended, indices, like=Value(INT, (rank,)), options=options("Gather")
        )

    begin, end = for_every_axis(node.inputs[1], 0), for_every_axis(node.inputs[2], _END)
    strides = for_every_axis(node.optional_input(4) or constant([1] * count), 1)
    return node.emit("STRIDED_SLICE", node.x, begin, end, strides, options=options("StridedSlice"))


def _pad(node: Node) -> Value:
    node.require(node.attributes.get("mode", b"constant") == b"constant", "but with a constant")
    node.require(
        not node.optional_input(3) and min(node.constant_input(1)) >= 0, "with axes, or that crops"
    )
    paddings = np.reshape(node.constant_input(1), (2, -1)).T
    return node.emit("PADV2", node.x, paddings, np.asarray(node.constant_input(2, 0), node.x.dtype))


def _gather(node: Node) -> Value:
    (x, indices), axis = node.inputs, node.axis(0)
    if indices.data is not None and (indices.data < 0).any():
        node.require(x.shape[axis] is not None, "from the end of an axis of unknown size")
        indices = constant(indices.data % (x.shape[axis] or 1))
    return node.emit("GATHER", x, indices, options=options("Gather", axis=axis))


def _gather_nd(node: Node) -> Value:
    node.require(not node.attributes.get("batch_dims"), "with batch axes")
    return node.emit("GATHER_ND", *node.inputs)


def _transpose(node: Node) -> Value:
    return emit_transpose(node, node.x, node.attributes.get("perm", range(len(node.x.shape))[::-1]))


def _constant_of_shape(node: Node) -> Value:
    value = node.attributes.get("value", np.float32(0))
    return node.emit("FILL", node.x, constant(np.reshape(value, ())))


OPERATORS: dict[str, Translation] = {
    "Concat": _concat,
    "Constant": lambda node: constant(*node.attributes.values()),
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Identity": lambda node: node.x,
    "Pad": _pad,
    "Range": lambda node: node.emit("RANGE", *node.inputs),
    "Reshape": _reshape,
    "Shape": _shape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
