"""Helpers for ONNX graphs: merging several into one file, and walking their nodes."""

from collections.abc import Iterator, Sequence

import onnx
from onnx import NodeProto, compose, helper

from dactylo.errors import DactyloError, arg

_MAX_FILE_BYTES = 2**31 - 2**20
"""A protocol buffer holds 2 GB. The margin is for the longer names."""


def merge_graphs(graphs: Sequence[bytes]) -> bytes:
    """Put graphs side by side in one model. The first one's names start with `1/`, and so on."""
    if sum(map(len, graphs)) > _MAX_FILE_BYTES:
        raise DactyloError(
            f"One ONNX file holds 2 GB. Export to a folder, or with {arg('precision', 'int8')}."
        )
    models = [
        compose.add_prefix(onnx.load_from_string(graph), f"{number}/")
        for number, graph in enumerate(graphs, 1)
    ]
    merged = onnx.GraphProto()
    for number, model in enumerate(models, 1):
        # Each model has its own number of tokens, and axes of one name must have one size.
        for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
            for axis in value.type.tensor_type.shape.dim:
                if axis.dim_param:
                    axis.dim_param = f"{number}/{axis.dim_param}"
        merged.MergeFrom(model.graph)
    first = models[0]
    joined = helper.make_model(
        merged, opset_imports=first.opset_import, ir_version=first.ir_version
    )
    return bytes(joined.SerializeToString())


def walk_nodes(node: NodeProto) -> Iterator[NodeProto]:
    """Yield a node, and all the nodes of its subgraphs."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from walk_nodes(inner)


def input_names(*nodes: NodeProto) -> set[str]:
    """Return the names of all values that nodes read, with those that a loop's body captures."""
    return {name for node in nodes for each in walk_nodes(node) for name in each.input}
