"""A text classifier in torch: a backbone's encoder, pooling, and a head."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from dactylo.modeldir import ModelFolder
from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.pooling import Pooling
from dactylo.text.config import TextManifest
from dactylo.text.models.base import Architecture
from dactylo.training.checkpoint import load_weights


class Encoder(nn.Module):
    """Ids and a mask, both `[windows, tokens]`, to states `[windows, tokens, width]`."""

    width: int

    def attention(self, ids: Tensor, mask: Tensor) -> list[Tensor]:
        """Each layer's weights, `[windows, heads, queries, keys]`."""
        watch = AttentionRecorder()
        with torch.no_grad(), watch:
            self(ids, mask)
        return watch.weights


class Regularization(NamedTuple):
    """What keeps a model from learning its rows by heart."""

    weight_decay: float
    ema_epochs: float
    word_dropout: float
    """The share of words that are shown as unknown, which is id 0 in our own vocabularies."""


@dataclass(frozen=True)
class Backbone:
    """An encoder as training starts from it, with the settings that suit it."""

    name: str
    architecture: Architecture
    encoder: Encoder
    tokenizer: Tokenizer
    pretrained: bool
    lr: float
    window: int
    max_window: int
    pooling: str = "mean"
    regularization: Regularization | None = None
    """Its own, in place of the usual ones for fine-tuning or for training from nothing."""


def fine_tuning_lr(width: int, layers: int) -> float:
    """Wider and deeper backbones need gentler steps: 1e-4 for MiniLM, and 3.5e-5 for BERT."""
    return float(f"{1e-4 * min(3, (384 * 6 / (width * layers)) ** 0.75):.2g}")


class TextModel(nn.Module):
    """Gives each window its logits, and its relevance to the text that it is part of."""

    centre: Tensor
    spread: Tensor

    def __init__(self, encoder: Encoder, pooling: str, classes: int) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, Pooling(pooling, encoder.width)
        # Some backbones have channels a hundred times larger than the rest.
        self.register_buffer("centre", torch.zeros(encoder.width))
        self.register_buffer("spread", torch.ones(encoder.width))
        self.head = nn.Linear(encoder.width, classes)
        self.query = nn.Parameter(torch.zeros(encoder.width))

    def features(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """`[windows, width]`."""
        states = self.encoder(input_ids, attention_mask).float()
        pooled: Tensor = self.pooling(states, attention_mask.bool())
        return (pooled - self.centre) / self.spread

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        """`[windows, tokens]` twice, to `[windows, classes]` and `[windows]`."""
        features = self.features(input_ids, attention_mask)
        return self.head(features).float(), (features * self.query).sum(dim=-1)


def pool_windows(logits: Tensor, relevance: Tensor, member: Tensor) -> Tensor:
    """Attention over each text's windows. `member` is `[texts, windows]`; gives `[texts, classes]`.

    The head is linear, so this equals a head on the joined features.
    """
    return torch.where(member, relevance, -torch.inf).softmax(dim=1) @ logits


def load_model(folder: ModelFolder) -> TextModel:
    """A finished model's network, in torch."""
    manifest = folder.read(TextManifest)
    encoder = manifest.architecture.build_encoder()
    model = TextModel(encoder, manifest.pooling, len(manifest.labels))
    load_weights(model, folder)
    return model
