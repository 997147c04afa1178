"""Conversion of an ONNX graph, with its loops, to TFLite."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

from dactylo.errors import DactyloError
from dactylo.exporting.graphs import input_names, walk_nodes
from dactylo.exporting.tflite import arithmetic, layers, layout
from dactylo.exporting.tflite.builder import (
    File,
    Node,
    Subgraph,
    Value,
    constant,
    narrowed,
    options,
)

OPERATORS = arithmetic.OPERATORS | layout.OPERATORS | layers.OPERATORS

Scope = dict[str, Value]


def to_tflite(graph: bytes, precision: str = "fp32") -> bytes:
    """Return a TFLite file with the graph's input and output names. Integers become int32."""
    model = onnx.load_from_string(graph)
    used = {each.op_type for node in model.graph.node for each in walk_nodes(node)}
    if unknown := sorted(used - {*OPERATORS, "Loop"}):
        raise DactyloError(f"The TFLite writer has no operator {', '.join(unknown)}.")
    main = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    file, inputs = File(precision), {each.name: _declared_value(each) for each in main.input}
    target = Subgraph(file)
    # Python cannot fetch an empty output that its operator allocated dynamically, so copy each.
    outputs = [_copy(target, each) for each in _translate(main, target, inputs)]
    return file.finish(inputs, dict(zip((each.name for each in main.output), outputs, strict=True)))


def _translate(graph: GraphProto, target: Subgraph, outer: Mapping[str, Value]) -> list[Value]:
    """Translate a graph's nodes into `target`, and return its outputs."""
    scope = {**outer, **{t.name: constant(numpy_helper.to_array(t)) for t in graph.initializer}}
    declared = {each.name: each for each in (*graph.value_info, *graph.output)}
    for proto in graph.node:
        inputs = [scope[name] if name else None for name in proto.input]
        attributes = {each.name: _attribute(each) for each in proto.attribute}
        outputs = [_declared_value(declared[name]) for name in proto.output]
        node = Node(target, proto.op_type, inputs, outputs, attributes)
        result = _loop(node, scope) if proto.op_type == "Loop" else OPERATORS[proto.op_type](node)
        if isinstance(result, Value):  # older exporters also list LayerNorm's unused statistics
            scope[proto.output[0]] = result
        else:
            scope.update(zip(proto.output, result, strict=True))
    return [scope[each.name] for each in graph.output]


def _loop(node: Node, scope: Scope) -> list[Value]:
    """Translate a Loop to a `WHILE`, which carries the condition, state and captured values."""
    body: GraphProto = node.attributes["body"]
    counter, *state = (each.name for each in body.input)
    used = input_names(*body.node)
    node.require(not node.all_inputs[0] and counter not in used, "that counts its rounds")
    node.require(len(body.output) == len(state), "that gathers outputs")
    captured = sorted(name for name in used & scope.keys() if scope[name].data is None)
    initial = [*node.inputs, *(scope[name] for name in captured)]

    condition, step = Subgraph(node.graph.file), Subgraph(node.graph.file)
    condition_inputs, step_inputs, final = ([each.like() for each in initial] for _ in range(3))
    condition.connect(
        condition_inputs, [Node(condition, "Loop", [], [], {}).reshaped(condition_inputs[0], [])]
    )
    results = _translate(body, step, scope | dict(zip(state + captured, step_inputs, strict=True)))
    # WHILE needs each output to be a tensor of its own, computed in the body or passed through.
    for index, each in enumerate(results):
        if each.data is not None or each in step_inputs + results[:index]:
            results[index] = _copy(step, each)
    step.connect(step_inputs, results + step_inputs[len(state) :])

    op_options = options("While", condSubgraphIndex=condition.number, bodySubgraphIndex=step.number)
    node.graph.add_many("WHILE", initial, final, op_options)
    return final[1 : len(state)]


def _copy(graph: Subgraph, value: Value) -> Value:
    return graph.add("CAST", [value], value.like())


def _declared_value(info: ValueInfoProto) -> Value:
    """Return a tensor with the type and shape that ONNX declares."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        raise DactyloError(f"The TFLite writer cannot tell how many axes '{info.name}' has.")
    shape = tuple(
        each.dim_value if each.HasField("dim_value") else None for each in tensor.shape.dim
    )
    return Value(narrowed(np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))), shape)


def _attribute(proto: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(proto)
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value
