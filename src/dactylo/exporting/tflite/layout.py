"""Operators that move values about, and those that make tensors from shapes."""

from collections.abc import Sequence

import numpy as np

from dactylo.exporting.tflite.builder import INT, TYPES, Value, constant, options
from dactylo.exporting.tflite.node import Node, Translation, integers

_END = np.iinfo(INT).max


def transposed(node: Node, x: Value, order: Sequence[int]) -> Value:
    if x.data is not None:
        return constant(x.data.transpose(order))
    like = x.like(tuple(x.shape[axis] for axis in order))
    return node.emit("TRANSPOSE", x, integers(order), like=like)


def _with_shape(node: Node) -> Value | None:
    """The input in the output's shape, if that has one unknown size at most.

    A constant shape keeps the tensors after it static, so their memory is planned once.
    """
    if node.out.shape.count(None) > 1 or 0 in node.out.shape:
        return None
    return node.reshaped(node.x, [-1 if size is None else size for size in node.out.shape])


def _reshape(node: Node) -> Value:
    return _with_shape(node) or node.emit("RESHAPE", *node.inputs)


def _squeeze(node: Node) -> Value:
    settings = options("Squeeze", squeezeDims=node.known(1, []))
    return _with_shape(node) or node.emit("SQUEEZE", node.x, options=settings)


def _unsqueeze(node: Node) -> Value:
    if reshaped := _with_shape(node):
        return reshaped
    x = node.x
    for axis in sorted(axis % len(node.out.shape) for axis in node.known(1)):
        x = node.emit("EXPAND_DIMS", x, axis, like=x.like((*x.shape[:axis], 1, *x.shape[axis:])))
    return x


def _shape(node: Node) -> Value:
    rank = len(node.x.shape)
    start, end, _ = slice(node.attributes.get("start"), node.attributes.get("end")).indices(rank)
    settings = options("Shape", outType=TYPES[INT])
    whole = node.emit("SHAPE", node.x, like=Value(INT, (rank,)), options=settings)
    return node.emit("GATHER", whole, integers(range(start, end)), options=options("Gather"))


def _expand(node: Node) -> Value:
    x, shape = node.inputs
    if None not in node.out.shape:
        return node.emit("BROADCAST_TO", x, list(node.out.shape))
    # ONNX reads a 1 as "whatever size the input has".
    own = node.emit(
        "SHAPE", x, like=Value(INT, (len(x.shape),)), options=options("Shape", outType=TYPES[INT])
    )
    both = node.emit("BROADCAST_ARGS", own, shape, like=Value(INT, (len(node.out.shape),)))
    return node.emit("BROADCAST_TO", x, both)


def _concat(node: Node) -> Value:
    return node.emit(
        "CONCATENATION", *node.inputs, options=options("Concatenation", axis=node.axis(0))
    )


def _split(node: Node) -> list[Value]:
    axis = node.axis(0)
    sizes = [each.shape[axis] for each in node.outputs]
    node.require(None not in sizes, "into parts of unknown sizes")
    settings = options("SplitV", numSplits=len(sizes))
    node.graph.add_many("SPLIT_V", [node.x, sizes, axis], node.outputs, settings)
    return list(node.outputs)


def _slice(node: Node) -> Value:
    rank, count = len(node.x.shape), node.inputs[1].shape[0] or 0
    axes = [axis % rank for axis in node.known(3, range(count))]
    node.require(min(node.known(4, [1])) > 0, "that steps backwards")

    def for_every_axis(given: Value, otherwise: int) -> Value:
        places = [axes.index(axis) if axis in axes else count for axis in range(rank)]
        if given.data is not None:
            return constant(np.append(given.data, otherwise)[places])
        like, settings = Value(INT, (count + 1,)), options("Concatenation")
        both = node.emit("CONCATENATION", given, [otherwise], like=like, options=settings)
        return node.emit(
            "GATHER", both, places, like=Value(INT, (rank,)), options=options("Gather")
        )

    begin, end = for_every_axis(node.inputs[1], 0), for_every_axis(node.inputs[2], _END)
    strides = for_every_axis(node.optional(4) or constant([1] * count), 1)
    return node.emit("STRIDED_SLICE", node.x, begin, end, strides, options=options("StridedSlice"))


def _pad(node: Node) -> Value:
    node.require(node.attributes.get("mode", b"constant") == b"constant", "but with a constant")
    node.require(not node.optional(3) and min(node.known(1)) >= 0, "with axes, or that crops")
    margins = np.reshape(node.known(1), (2, -1)).T
    return node.emit("PADV2", node.x, margins, np.asarray(node.known(2, 0), node.x.dtype))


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
    return transposed(node, node.x, node.attributes.get("perm", range(len(node.x.shape))[::-1]))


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
