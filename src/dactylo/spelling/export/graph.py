"""The base class that says how a family's network is exported, and how the export is checked."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic

from torch import Tensor, nn

from dactylo.exporting.parity import check_parity
from dactylo.spelling.models.model import ModelT, SpellingModel

NEAR_TIE_LOG_ODDS = {"fp32": 0.01, "fp16": 0.1, "int8": 1.0}
"""The largest log-odds between two texts that each precision's rounding can reverse."""


class ExportedGraph(nn.Module, Generic[ModelT]):
    """A network on a single clip. `forward` is what `model.onnx` computes."""

    output_names: ClassVar[tuple[str, ...]]

    def __init__(self, model: ModelT) -> None:
        super().__init__()
        self.model = model

    @abstractmethod
    def forward(self, landmarks: Tensor) -> tuple[Tensor, ...]:
        """Map `[frames, columns]` to the arrays that the family's `Decoder` takes."""

    @abstractmethod
    def decode(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        """Decode `[frames, columns]` in tensor operations, for a TFLite file.

        Returns positions in the alphabet and a mask of those that are text, both `[length]`.
        """

    @abstractmethod
    def is_near_tie(self, landmarks: Tensor, text: str, other: str, precision: str) -> bool:
        """Check that the model's `text` and `other` are so close that rounding could flip them."""

    def check(self, graph: bytes, inputs: Sequence[Tensor], precision: str) -> float:
        """Return an ONNX graph's difference from this module on `inputs`, or raise if too large."""
        return check_parity(self, graph, ({"landmarks": each} for each in inputs), precision)


def graph_of(model: SpellingModel[Any]) -> ExportedGraph[Any]:
    """Wrap a network of any family for export."""
    graph: ExportedGraph[Any] = model.architecture.torch_classes().graph(model)
    return graph
