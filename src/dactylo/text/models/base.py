"""What every family of text backbones provides. Importing this needs no torch.

A family is a subclass of `Architecture`. Other code calls its methods, and never tests its `kind`.
"""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tokenizers import Tokenizer

from dactylo.errors import DactyloError, arg
from dactylo.introspection import Stage
from dactylo.tables.delimited import read_text
from dactylo.training import overrides
from dactylo.training.overrides import Overrides, Rate, Settings

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder

POOLING_WEIGHTS = r"^(pooling|centre|spread|query)"
"""Matches the weights of `TextModel` that lie between the encoder and the head."""


_MINILM_LR = 1e-4
_MINILM_SIZE = 384 * 6
"""MiniLM's width times its layers. Other backbones' learning rates are scaled from it."""
_LR_SIZE_EXPONENT = 0.75
_MAX_LR_SCALE = 3


@dataclass(frozen=True)
class BackboneRequest:
    """The backbone that a user names, with what an untrained one needs to know about the data."""

    name: str
    """A short name, a model's name on the Hugging Face hub, or a folder."""
    texts: Sequence[str]
    """The training texts, from which a backbone that is not pretrained takes its vocabulary."""
    num_labels: int
    vectors: Path | None
    is_small: bool = False
    """Whether a `LinearEncoder` would be fitted exactly, and so needs a channel for each label."""
    overrides: Overrides = field(default_factory=dict)
    """To pass to the architecture's `overridden`, before the encoder is built."""


class Architecture(Settings):
    """A backbone's hyperparameters as `dactylo.json` stores them, and the way to its family."""

    fixed: ClassVar[tuple[str, ...]] = ("kind", "vocab_size")
    short_names: ClassVar[tuple[str, ...]] = ()
    """The family's choices for the `backbone` argument of `train_text`."""
    model_types: ClassVar[tuple[str, ...]] = ()
    """The checkpoint folders that it loads in place of transformers, by their `model_type`."""
    takes_vectors: ClassVar[bool] = False
    """Whether its embeddings can start from a GloVe file."""
    builds_vocabulary: ClassVar[bool] = True
    """Whether it knows only the words or characters of the texts that it first trains on."""
    batch_tokens: ClassVar[int] = 256
    """The tokens in one batch of inference. More fall out of the processor's cache."""

    kind: str
    """The family's key in `registry.FAMILIES`."""

    @classmethod
    def load_backbone(cls, request: BackboneRequest) -> "Backbone":
        """Build or fetch the backbone that a run starts from. This imports torch.

        Only a family with `short_names` or `model_types` is asked for one.
        """
        raise NotImplementedError

    @abstractmethod
    def build_encoder(self) -> "Encoder":
        """Build an encoder to load a model folder's weights into, offline. This imports torch."""

    @abstractmethod
    def stages_of(self, width: int, pooling: str) -> Iterable[Stage]:
        """Describe the layers from the tokens to one vector of `width`, for a report's diagram."""

    @property
    def known_to_export(self) -> bool:
        """False if an export to ONNX should be tried before any time is spent on training."""
        return True

    @property
    def heeds_padding_mask(self) -> bool:
        """False if padding may change a text's scores, so that no text is scored with any."""
        return True


def transformer_stages(layers: int, width: int, pooling: str) -> Iterator[Stage]:
    """Describe the usual backbone: embeddings, a stack of layers, and pooling."""
    yield Stage("Embeddings", ("tokens", width), r"embed|\.wte\.|\.wpe\.|\.words\.")
    yield Stage("Attention and feed-forward", ("tokens", width), r"^encoder", layers)
    yield Stage(f"Pooling: {pooling}", (width,), POOLING_WEIGHTS)


class Regularization(overrides.Regularization):
    """A text model's recipe."""

    label_smoothing: Rate = 0.1
    word_dropout: Rate = 0
    """The share of tokens replaced by id 0, the unknown word in the vocabularies that we build."""


@dataclass(frozen=True)
class Backbone:
    """An encoder before training, with its tokenizer and its default hyperparameters."""

    name: str
    architecture: Architecture
    encoder: "Encoder"
    tokenizer: Tokenizer
    pretrained: bool
    lr: float
    window: int
    """The default number of tokens in a window."""
    max_window: int
    pooling: str = "mean"
    regularization: Regularization | None = None
    """None selects the default for fine-tuning, or for training from scratch."""


def fine_tuning_lr(width: int, layers: int) -> float:
    """Return a peak rate that falls with a backbone's size: 1e-4 for MiniLM, 3.5e-5 for BERT."""
    scale = min(_MAX_LR_SCALE, (_MINILM_SIZE / (width * layers)) ** _LR_SIZE_EXPONENT)
    return float(f"{_MINILM_LR * scale:.2g}")  # rounded to two significant digits


def read_checkpoint_config(folder: str) -> dict[str, Any]:
    """Read the `config.json` of a folder that transformers saved."""
    try:
        return dict(json.loads(read_text(Path(folder, "config.json"))))
    except (DactyloError, ValueError, TypeError) as error:
        raise DactyloError(
            f"{folder} has no readable config.json. For {arg('backbone')}, name a folder that "
            "transformers saved."
        ) from error
