"""What every family of fingerspelling networks provides. Importing this needs no torch.

A family is a subclass of `Architecture`. Other code calls its methods, and never tests its `kind`.
"""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from pydantic import PositiveInt

from dactylo.introspection import Stage
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.training.overrides import Regularization, Settings

if TYPE_CHECKING:
    from dactylo.spelling.decoding.decoder import Decoder


class TorchClasses(NamedTuple):
    """A family's `SpellingModel`, `SpellingTask` and `ExportedGraph`, which need torch."""

    model: Any
    task: Any
    graph: Any


class Architecture(Settings):
    """A network's hyperparameters as `dactylo.json` stores them, and its family's classes."""

    title: ClassVar[str]
    """What messages call the family, such as "an encoder-decoder"."""
    stable_slots: ClassVar[bool]
    """True if each hand must stay in one slot of the input, and False for left then right."""

    kind: str
    """The family's key in `registry.FAMILIES`."""
    width: PositiveInt

    @classmethod
    @abstractmethod
    def presets(cls) -> "dict[str, Preset]":
        """Return the family's choices for the `preset` of `train_spelling`, by name."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The landmark columns that the network takes, in order."""

    @property
    def reads_body(self) -> bool:
        """Whether the network takes the lips or arms as well as the hands."""
        return not set(self.columns) <= set(HAND_COLUMNS)

    @property
    def width_multiple(self) -> int:
        """The number that `width` must be a multiple of."""
        return 1

    def summary(self) -> dict[str, object]:
        """Return the hyperparameters that `inspect` shows."""
        return self.model_dump(mode="json")

    @abstractmethod
    def why_unlearnable(self, phrase: str, frames: int) -> str | None:
        """Say why the loss is undefined for a clip, in words that follow "3 clips", or None."""

    @abstractmethod
    def stages_of(self, alphabet: Alphabet) -> Iterable[Stage]:
        """Describe the layers, for the diagram in a report."""

    @abstractmethod
    def decoder_class(self) -> "type[Decoder]":
        """Return the class that turns the exported graph's outputs into characters."""

    @abstractmethod
    def torch_classes(self) -> TorchClasses:
        """Import and return the classes that train and export the network."""


class SpellingRegularization(Regularization):
    """A family's subclass adds the settings that only its own task uses."""

    augmentation: Literal["none", "light", "strong"] = "none"


@dataclass(frozen=True)
class Preset:
    """An architecture with the recipe that trains it."""

    architecture: Architecture
    epochs: int
    batch_size: int
    lr: float
    regularization: SpellingRegularization = field(default_factory=SpellingRegularization)
    warm_up: str | None = None
    """A key of `WARMUP_GROWTH`, or None if the learning-rate schedule offers no such choice."""
    language: str | None = None
    """The language prior that the model is validated with, and will read with by default."""
