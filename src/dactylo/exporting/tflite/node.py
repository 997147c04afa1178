"""One ONNX node, as the function that translates it sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dactylo.errors import DactyloError
from dactylo.exporting.tflite.builder import Subgraph, Value, constant


@dataclass(frozen=True)
class Node:
    graph: Subgraph
    operator: str
    given: Sequence[Value | None]
    """The inputs, with None for an optional one that is left out."""
    outputs: Sequence[Value]
    attributes: dict[str, Any]

    @property
    def inputs(self) -> list[Value]:
        return [each for each in self.given if each]

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @property
    def out(self) -> Value:
        return self.outputs[0]

    def optional(self, place: int) -> Value | None:
        return self.given[place] if place < len(self.given) else None

    def known(self, place: int, default: Any = None) -> Any:
        """An input that must be a constant, as numbers in lists."""
        if not (value := self.optional(place)):
            return default
        self.require(value.data is not None, f"with a computed input {place}")
        return value.data.tolist() if value.data is not None else default

    def axis(self, default: int) -> int:
        """The `axis` attribute, counted from the front."""
        return int(self.attributes.get("axis", default)) % len(self.x.shape)

    def require(self, supported: bool, otherwise: str) -> None:
        if not supported:
            raise DactyloError(f"The TFLite writer has no operator {self.operator} {otherwise}.")

    def emit(
        self, operator: str, *inputs: Any, like: Value | None = None, options: Any = None
    ) -> Value:
        """A TFLite operator's result, with the shape and type of `like` or of the node's own."""
        return self.graph.add(operator, inputs, (like or self.out).like(), options)

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        like = value.like(tuple(None if size < 0 else size for size in shape))
        return self.emit("RESHAPE", value, integers(shape), like=like)


Translation = Callable[[Node], Value | Sequence[Value]]


def integers(values: Sequence[int]) -> Value:
    """A constant list, which has the right type even if it is empty."""
    return constant(np.array(values, np.int64))
