"""A text classifier in torch: a backbone's encoder, pooling, and a linear head.

`padding_mask` is 1 at real tokens and 0 at padding. `TextModel` calls it `attention_mask`, as
transformers does, because its arguments name the inputs of the ONNX graph.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.modeldir import STATISTICS_PREFIX, ModelFolder
from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.pooling import Pooling
from dactylo.text.config import TextManifest
from dactylo.text.models.base import Architecture
from dactylo.text.models.centroids import Centroids
from dactylo.training.checkpoint import load_weights

_MINILM_LR = 1e-4
_MINILM_SIZE = 384 * 6
"""MiniLM's width times its layers. Other backbones' learning rates are scaled from it."""
_LR_SIZE_EXPONENT = 0.75
_MAX_LR_SCALE = 3


class Encoder(nn.Module):
    """Maps ids and a padding mask, both `[windows, tokens]`, to `[windows, tokens, width]`."""

    width: int

    def attention(self, ids: Tensor, padding_mask: Tensor) -> list[Tensor]:
        """Return each layer's attention weights, `[windows, heads, queries, keys]`."""
        recorder = AttentionRecorder()
        with torch.no_grad(), recorder:
            self(ids, padding_mask)
        return recorder.weights


class Regularization(NamedTuple):
    """The settings that limit overfitting."""

    weight_decay: float
    ema_epochs: float
    """The horizon of the EMA of the weights, in epochs."""
    word_dropout: float
    """The share of tokens replaced by id 0, the unknown word in the vocabularies that we build."""


@dataclass(frozen=True)
class Backbone:
    """An encoder before training, with its tokenizer and its default hyperparameters."""

    name: str
    architecture: Architecture
    encoder: Encoder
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


class TextModel(nn.Module):
    """Computes each window's logits, and its relevance, which weights it in `pool_windows`."""

    centre: Tensor
    spread: Tensor

    def __init__(
        self, encoder: Encoder, pooling: str, num_labels: int, normalize: bool = False
    ) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, Pooling(pooling, encoder.width)
        self.normalize = normalize  # a vector's length misleads a head that has few rows
        # The features' mean and standard deviation, which are set with the first head. Some
        # backbones have channels a hundred times larger than the rest.
        self.register_buffer("centre", torch.zeros(encoder.width))
        self.register_buffer("spread", torch.ones(encoder.width))
        self.head = nn.Linear(encoder.width, num_labels)
        self.query = nn.Parameter(torch.zeros(encoder.width))  # scores a window's relevance
        self.centroids: Centroids | None = None  # set when training ends
        self.register_load_state_dict_pre_hook(_make_room_for_centroids)  # type: ignore[no-untyped-call]

    @property
    def origin(self) -> Tensor:
        """What to add to features to undo their centring, `[width]`.

        Cosines need that. Once centred, what all the training texts share would be lost.
        """
        return self.centre / self.spread

    def set_head(self, weight: Tensor, bias: Tensor) -> None:
        """Replace the head with `[labels, width]` and `[labels]`, for any number of labels."""
        self.head = nn.Linear(self.encoder.width, len(bias), device=self.centre.device)
        self.head.load_state_dict({"weight": weight, "bias": bias})

    def features(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Return each window's pooled and standardized features, `[windows, width]`."""
        states = self.encoder(input_ids, attention_mask).float()
        pooled: Tensor = self.pooling(states, attention_mask.bool())
        if self.normalize:
            pooled = F.normalize(pooled, dim=-1)
        return (pooled - self.centre) / self.spread

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        """Map `[windows, tokens]` to logits `[windows, labels]` and relevance `[windows]`.

        With centroids, a third output is the cosine to the nearest one, `[windows]`.
        """
        features = self.features(input_ids, attention_mask)
        outputs = self.head(features).float(), (features * self.query).sum(dim=-1)
        return (*outputs, self.centroids(features + self.origin)) if self.centroids else outputs


def _make_room_for_centroids(model: TextModel, weights: Mapping[str, Tensor], *_: object) -> None:
    """Let a model load weights that have centroids, which not every model folder does."""
    if (means := weights.get(f"{STATISTICS_PREFIX}means")) is not None:
        model.centroids = Centroids(*means.shape)


def pool_windows(logits: Tensor, relevance: Tensor, membership: Tensor) -> Tensor:
    """Pool the logits of each text's windows by attention, and return `[texts, labels]`.

    `membership` is `[texts, windows]`. The head is linear, so this equals pooling the features.
    """
    return torch.where(membership, relevance, -torch.inf).softmax(dim=1) @ logits


def load_model(folder: ModelFolder) -> TextModel:
    """Load a finished model's torch network, in eval mode."""
    manifest = folder.read(TextManifest)
    encoder = manifest.architecture.build_encoder()
    model = TextModel(encoder, manifest.pooling, len(manifest.labels), manifest.normalize)
    load_weights(model, folder)
    return model
