"""A text classifier in torch: a backbone's encoder, pooling, and a linear head.

`padding_mask` is 1 at real tokens and 0 at padding. `TextModel` calls it `attention_mask`, as
transformers does, because its arguments name the inputs of the ONNX graph.

Its centroids tell whether a text is familiar, and stand in for the old rows when it goes on.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.modeldir import STATISTICS_PREFIX
from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.blocks import Pooling
from dactylo.text.data.windows import Windows


class Encoder(nn.Module):
    """Maps ids and a padding mask, both `[windows, tokens]`, to `[windows, tokens, width]`."""

    width: int
    heeds_padding_mask = True
    """False if padding may change the states of the real tokens."""

    def attention(self, ids: Tensor, padding_mask: Tensor) -> list[Tensor]:
        """Return each layer's attention weights, `[windows, heads, queries, keys]`."""
        recorder = AttentionRecorder()
        with torch.no_grad(), recorder:
            self(ids, padding_mask)
        return recorder.weights


class LinearEncoder(Encoder, ABC):
    """An encoder whose mean-pooled states are a fixed vector of the window, times a matrix."""

    @abstractmethod
    def inputs(self, texts: Sequence[Windows]) -> Tensor:
        """Return the mean of each text's windows' vectors, as a sparse `[texts, inputs]`."""

    @abstractmethod
    def set_matrix(self, matrix: Tensor) -> None:
        """Replace the matrix, `[inputs, width]`."""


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


_PRIOR_VARIANCE = 0.5
"""The variance within a class that is assumed of standardized features, until rows show it."""
_PRIOR_ROWS = 10


class Centroids(nn.Module):
    """Each class as a Gaussian. All classes share one diagonal covariance."""

    means: Tensor
    """`[labels, width]`."""
    std: Tensor
    """`[width]`."""
    counts: Tensor
    """`[labels]`: how many rows each class stands for."""

    def __init__(self, num_labels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(num_labels, width))
        self.register_buffer("std", torch.ones(width))
        self.register_buffer("counts", torch.zeros(num_labels))

    @classmethod
    def fit(cls, vectors: Tensor, membership: Tensor) -> "Centroids":
        """Summarize `vectors` `[rows, width]`. `membership` `[rows, labels]` weights each row."""
        fitted = cls(membership.shape[1], vectors.shape[1])
        fitted.counts = counts = membership.sum(dim=0)
        fitted.means = means = membership.T @ vectors / counts.clamp(min=1e-6)[:, None]
        scatter = membership.sum(dim=1) @ vectors.square() - counts @ means.square()
        freedom = (counts - membership.amax(dim=0)).sum()  # a class's first row shows no spread
        variance = (scatter.clamp(min=0) + _PRIOR_ROWS * _PRIOR_VARIANCE) / (freedom + _PRIOR_ROWS)
        fitted.std = variance.sqrt()
        return fitted

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the cosine of each of `[rows, width]` to its nearest centroid, `[rows]`."""
        return (F.normalize(vectors, dim=-1) @ F.normalize(self.means, dim=-1).T).amax(dim=-1)
