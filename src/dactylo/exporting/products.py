"""Finding the matrix products and the lookups of an ONNX graph that have constant weights."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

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


def find_lookups(graph: GraphProto) -> dict[str, tuple[str, str]]:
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
    products, lookups, reshaped = [], find_lookups(graph), {}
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
