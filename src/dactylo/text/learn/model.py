"""A text classifier in torch: a backbone's encoder, pooling, and a head."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from dactylo.nn.pooling import Pooling
from dactylo.nn.watch import AttentionWatch
from dactylo.text.architectures import Architecture


class Encoder(nn.Module):
    """Ids and a mask, both `[windows, tokens]`, to states `[windows, tokens, width]`."""

    width: int

    def attention(self, ids: Tensor, mask: Tensor) -> list[Tensor]:
        """Each layer's weights, `[windows, heads, queries, keys]`."""
        watch = AttentionWatch()
        with torch.no_grad(), watch:
            self(ids, mask)
        return watch.weights


class Restraints(NamedTuple):
    """What keeps a model from learning its rows by heart."""

    weight_decay: float
    averaged_epochs: float
    hidden_words: float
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
    longest_window: int
    pooling: str = "mean"
    restraints: Restraints | None = None
    """Its own, in place of the usual ones for fine-tuning or for training from nothing."""


def fine_tuning_rate(width: int, layers: int) -> float:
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


def join_windows(logits: Tensor, relevance: Tensor, member: Tensor) -> Tensor:
    """Attention over each text's windows. `member` is `[texts, windows]`; gives `[texts, classes]`.

    The head is linear, so this equals a head on the joined features.
    """
    return torch.where(member, relevance, -torch.inf).softmax(dim=1) @ logits
