"""One ONNX node, as the function that translates it sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dactylo.errors import DactyloError
from dactylo.exporting.tflite.builder import Subgraph, Value, constant


@dataclass(frozen=True)
class Node:
    """An ONNX node's inputs, outputs and attributes, with the subgraph to emit into."""

    graph: Subgraph
    operator: str
    all_inputs: Sequence[Value | None]
    """The inputs, with None for an optional one that is left out."""
    outputs: Sequence[Value]
    attributes: dict[str, Any]

    @property
    def inputs(self) -> list[Value]:
        """The inputs that are present."""
        return [each for each in self.all_inputs if each]

    @property
    def x(self) -> Value:
        """The first input."""
        return self.inputs[0]

    @property
    def out(self) -> Value:
        """The first output."""
        return self.outputs[0]

    def optional_input(self, index: int) -> Value | None:
        return self.all_inputs[index] if index < len(self.all_inputs) else None

    def constant_input(self, index: int, default: Any = None) -> Any:
        """Return an input that must be a constant, as a number or nested lists."""
        if not (value := self.optional_input(index)):
            return default
        self.require(value.data is not None, f"with a computed input {index}")
        return value.data.tolist() if value.data is not None else default

    def axis(self, default: int) -> int:
        """Return the `axis` attribute as a non-negative index."""
        return int(self.attributes.get("axis", default)) % len(self.x.shape)

    def require(self, supported: bool, description: str) -> None:
        """Raise an error for an unsupported form of the operator, which `description` names."""
        if not supported:
            raise DactyloError(f"The TFLite writer has no operator {self.operator} {description}.")

    def emit(
        self, operator: str, *inputs: Any, like: Value | None = None, options: Any = None
    ) -> Value:
        """Add a TFLite operator. Its result has the shape and type of `like`, or else of `out`."""
        return self.graph.add(operator, inputs, (like or self.out).like(), options)

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        like = value.like(tuple(None if size < 0 else size for size in shape))
        return self.emit("RESHAPE", value, integers(shape), like=like)


Translation = Callable[[Node], Value | Sequence[Value]]


def integers(values: Sequence[int]) -> Value:
    """Make a constant integer vector, which has the right type even if it is empty."""
    return constant(np.array(values, np.int64))
