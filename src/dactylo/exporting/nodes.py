"""Questions about an ONNX graph's nodes that must look inside its loops."""

from collections.abc import Iterator

from onnx import NodeProto


def with_nested(node: NodeProto) -> Iterator[NodeProto]:
    """The node, and all the nodes in any graph that it holds."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from with_nested(inner)


def names_read(*nodes: NodeProto) -> set[str]:
    """A loop's body reads values from outside without listing them."""
    return {name for node in nodes for each in with_nested(node) for name in each.input}
