"""The backbones' names, and what a model folder records to build each one again."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

CHECKPOINTS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "minilm-multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert": "distilbert/distilbert-base-multilingual-cased",
    "bert": "google-bert/bert-base-multilingual-cased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "albert": "albert/albert-base-v1",
    "gpt2": "openai-community/gpt2",
    "gpt2-medium": "openai-community/gpt2-medium",
    "bart": "facebook/bart-base",
}
SHORT_NAMES = (*CHECKPOINTS, "scratch", "transformer-xl", "tfidf")
POOLINGS = ("first", "mean", "last", "attention")

_EPOCHS, _FEWEST_STEPS, _MOST_EPOCHS = 3, 300, 30


def default_epochs(steps_per_epoch: int, pretrained: bool) -> int:
    """Small tables get more."""
    epochs = _EPOCHS if pretrained else 2 * _EPOCHS
    return min(max(epochs, math.ceil(_FEWEST_STEPS / steps_per_epoch)), _MOST_EPOCHS)


@dataclass(frozen=True)
class ModelOptions:
    """The model that a user asks for. None leaves a choice to the backbone."""

    backbone: str
    vectors: Path | None = None
    max_length: int | None = None
    pooling: str | None = None


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Pretrained(_Frozen):
    """A model of the transformers library."""

    kind: Literal["pretrained"] = "pretrained"
    config: dict[str, Any]


class Scratch(_Frozen):
    """The encoder of Vaswani et al. (2017)."""

    kind: Literal["scratch"] = "scratch"
    words: PositiveInt
    width: PositiveInt = 300
    layers: PositiveInt = 1
    heads: PositiveInt = 10
    head_width: PositiveInt = 64
    inner: PositiveInt = 512
    dropout: float = 0.1


class TransformerXL(_Frozen):
    """The model of Dai et al. (2019)."""

    kind: Literal["transformer-xl"] = "transformer-xl"
    words: PositiveInt
    cutoffs: tuple[PositiveInt, ...]
    """Where each rarer band of words starts."""
    shrink: PositiveInt = 2
    """Each band's embeddings are so many times narrower than the last one's."""
    embedding_width: PositiveInt = 128
    width: PositiveInt = 128
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    head_width: PositiveInt = 32
    inner: PositiveInt = 512
    memory: NonNegativeInt = 32
    same_length: bool = True
    """Whether every token sees exactly `memory` tokens, wherever it is in its segment."""
    farthest: int = -1
    """Greater distances count as this one, unless it is below 1."""
    pre_norm: bool = False
    epsilon: float = 1e-5
    dropout: float = 0.1


class TfIdf(_Frozen):
    """A linear model on character n-grams, as the product of two matrices."""

    kind: Literal["tfidf"] = "tfidf"
    longest: int = Field(5, ge=2)
    """The n-grams have 2 to so many characters."""
    buckets: int = Field(2**17, ge=2)
    """They are hashed into so many features."""
    width: PositiveInt


Architecture = Annotated[Pretrained | Scratch | TransformerXL | TfIdf, Field(discriminator="kind")]
