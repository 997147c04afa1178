"""The base class of the fingerspelling networks in torch, and loading one from its folder."""

from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

from dactylo.errors import DactyloError, arg
from dactylo.modeldir import ModelFolder
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.models.base import Architecture
from dactylo.training.checkpoint import load_weights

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
    return architecture.torch_classes().model(architecture, Alphabet(alphabet))


def load_model(folder: ModelFolder) -> SpellingModel[Any]:
    """Load a finished model's network, in evaluation mode."""
    manifest = folder.read(SpellingManifest)
    model = build_model(manifest.architecture, manifest.alphabet)
    load_weights(model, folder)
    return model
