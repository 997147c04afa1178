"""Translations of matrix products, convolution, layer norm and softmax."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from dactylo.exporting.quantize import MIN_QUANTIZED_SIZE, to_int8
from dactylo.exporting.tflite.arithmetic import emit_binary, emit_reduce
from dactylo.exporting.tflite.builder import Node, Translation, Value, constant, options
from dactylo.exporting.tflite.layout import emit_transpose


def _mat_mul(node: Node) -> Value:
    a, b = node.inputs
    node.require(min(len(a.shape), len(b.shape)) > 1, "on vectors")
    if b.data is None or len(b.shape) > 2:
        return node.emit("BATCH_MATMUL", a, b, options=options("BatchMatMul"))
    if node.graph.file.precision != "int8" or b.data.size < MIN_QUANTIZED_SIZE:
        return _fully_connected(node, a, constant(b.data.T))
    # The operator can hold a scale for each row, but tflite-runtime 2.14 then reads only the first.
    quantized, scales = to_int8(b.data.T, 1, 127)
    sums = _fully_connected(node, a, Value(quantized.dtype, quantized.shape, quantized))
    return emit_binary(node, "Mul", sums, scales[:, 0])


def _fully_connected(node: Node, x: Value, weights: Value) -> Value:
    op_options = options("FullyConnected", keepNumDims=True, asymmetricQuantizeInputs=True)
    return node.emit("FULLY_CONNECTED", x, weights, None, options=op_options)


def _gemm(node: Node) -> Value:
    a, b, *bias = node.inputs
    get = node.attributes.get
    node.require(get("alpha", 1) == get("beta", 1) == 1, "with factors")
    op_options = options("BatchMatMul", adjX=bool(get("transA")), adjY=bool(get("transB")))
    product = node.emit("BATCH_MATMUL", a, b, options=op_options)
    return emit_binary(node, "Add", product, *bias) if bias else product


def _convolution(node: Node) -> Value:
    x, weights, *bias = node.inputs
    get, (channels, group_channels, *kernel) = node.attributes.get, weights.shape
    centred = [((size or 0) - 1) / 2 for size in kernel] * 2
    keeps_size = {*get("strides", [1]), *get("dilations", [1])} == {1} and get("pads") == centred
    depthwise = len(kernel) == 2 and group_channels == 1 and get("group") == channels
    node.require(keeps_size and depthwise, "but a depthwise one that keeps a picture's size")
    nhwc = emit_transpose(node, x, (0, 2, 3, 1))
    inputs = (
        nhwc,
        emit_transpose(node, weights, (1, 2, 3, 0)),
        *(bias or [constant(np.zeros(channels or 0))]),
    )
    op_options = options(
        "DepthwiseConv2D", padding=schema.Padding.SAME, strideW=1, strideH=1, depthMultiplier=1
    )
    convolved = node.emit("DEPTHWISE_CONV_2D", *inputs, like=nhwc, options=op_options)
    return emit_transpose(node, convolved, (0, 3, 1, 2))


def _layer_norm(node: Node) -> Value:
    x, scale, *bias = node.inputs
    axes = list(range(node.axis(-1), len(x.shape)))
    mean = emit_reduce(node, "MEAN", x, axes)
    centred = emit_binary(node, "Add", x, node.emit("NEG", mean, like=mean))
    variance = emit_reduce(node, "MEAN", emit_binary(node, "Mul", centred, centred), axes)
    variance = emit_binary(node, "Add", variance, node.attributes.get("epsilon", 1e-5), mean)
    normalized = emit_binary(node, "Mul", centred, node.emit("RSQRT", variance, like=mean))
    scaled = emit_binary(node, "Mul", normalized, scale)
    return emit_binary(node, "Add", scaled, *bias) if bias else scaled


def _softmax(node: Node) -> Value:
    node.require(node.axis(-1) == len(node.x.shape) - 1, "but over the last axis")
    if node.operator == "LogSoftmax":
        return node.emit("LOG_SOFTMAX", node.x)
    return node.emit("SOFTMAX", node.x, options=options("Softmax", beta=1.0))


OPERATORS: dict[str, Translation] = {
    "Conv": _convolution,
    "Gemm": _gemm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _softmax,
    "MatMul": _mat_mul,
    "Softmax": _softmax,
}
