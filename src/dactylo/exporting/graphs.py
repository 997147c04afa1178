"""Several graphs in one file."""

from collections.abc import Iterator, Sequence

import onnx
from onnx import NodeProto, compose, helper

from dactylo.errors import DactyloError

_LARGEST = 2**31 - 2**20
"""Protocol buffers hold 2 GB."""


def merge_graphs(graphs: Sequence[bytes]) -> bytes:
    """The names of the first one's inputs and outputs start with `1/`, the second's with `2/`."""
    if sum(map(len, graphs)) > _LARGEST:
        raise DactyloError(
            "One ONNX file holds 2 GB. Export to a folder, or with --precision int8."
        )
    models = [
        compose.add_prefix(onnx.load_from_string(graph), f"{number}/")
        for number, graph in enumerate(graphs, 1)
    ]
    whole = onnx.GraphProto()
    for number, model in enumerate(models, 1):
        # Each has its own number of tokens, and equal names would promise equal sizes.
        for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
            for axis in value.type.tensor_type.shape.dim:
                if axis.dim_param:
                    axis.dim_param = f"{number}/{axis.dim_param}"
        whole.MergeFrom(model.graph)
    first = models[0]
    joined = helper.make_model(whole, opset_imports=first.opset_import, ir_version=first.ir_version)
    return bytes(joined.SerializeToString())


def walk_nodes(node: NodeProto) -> Iterator[NodeProto]:
    """The node, and all the nodes in any graph that it holds."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from walk_nodes(inner)


def input_names(*nodes: NodeProto) -> set[str]:
    """A loop's body reads values from outside without listing them."""
    return {name for node in nodes for each in walk_nodes(node) for name in each.input}
