"""The base class of the fingerspelling networks in torch, and loading one from its folder."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from dactylo.errors import DactyloError, arg
from dactylo.exporting.onnx import check_parity
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.models.base import Architecture

ArchitectureT = TypeVar("ArchitectureT", bound=Architecture)


class FrameAttention(NamedTuple):
    """Which frames a network attended to for each character that it read."""

    text: str
    frames: Tensor
    """`[keys]`: the frame number of each key."""
    weights: Tensor
    """`[layers, heads, characters, keys]`."""


class SpellingModel(nn.Module, Generic[ArchitectureT]):
    """A network from raw landmarks to characters. All preprocessing is inside it."""

    def __init__(self, architecture: ArchitectureT, alphabet: Alphabet) -> None:
        super().__init__()
        self.architecture, self.alphabet = architecture, alphabet

    def add_characters(self, characters: str) -> None:
        """Extend the alphabet, to fine-tune on data that has new characters."""
        raise DactyloError(
            f"The data has {characters!r}, and {self.architecture.title}'s alphabet cannot grow. "
            f"Train a new one, without {arg('from_model')}."
        )

    def replace_alphabet(self, alphabet: str) -> None:
        """Forget the characters, and keep all else, to fine-tune on another manual alphabet."""
        raise NotImplementedError

    def attention(self, columns: Tensor) -> FrameAttention:
        """Read one clip, `[1, frames, columns]`, and record the attention weights."""
        raise DactyloError("This model has no attention to draw.")


ModelT = TypeVar("ModelT", bound=SpellingModel[Any])


def build_model(architecture: Architecture, alphabet: str) -> SpellingModel[Any]:
    """Build a network of any family, with fresh weights."""
    model: SpellingModel[Any] = architecture.torch_classes().model(architecture, Alphabet(alphabet))
    return model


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
