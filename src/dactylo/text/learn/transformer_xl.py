"""Transformer-XL (Dai et al., 2019): relative positions, memory, and adaptive embeddings."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from dactylo.nn.classic import ReluFeedForward, sinusoids, split_heads
from dactylo.text.architectures import TransformerXL
from dactylo.text.learn.model import Backbone, Encoder
from dactylo.text.learn.words import commonest_words, word_tokenizer

SEGMENT = 128
_WORDS, _CUTOFFS = 20_000, (2000, 8000)


class AdaptiveEmbedding(nn.Module):
    """Rarer words get narrower embeddings, which are projected to the model's width."""

    def __init__(self, size: TransformerXL) -> None:
        super().__init__()
        self.scale = size.width**0.5
        self.bands = list(pairwise([0, *(size.cutoffs if size.shrink > 1 else ()), size.words]))
        self.tables, self.projections = nn.ModuleList(), nn.ModuleList()
        for band, (start, end) in enumerate(self.bands):
            width = size.embedding_width // size.shrink**band
            table = nn.Embedding(end - start, width)
            nn.init.normal_(table.weight, std=0.02)
            self.tables.append(table)
            plain = size.shrink == 1 and width == size.width
            self.projections.append(nn.Identity() if plain else nn.Linear(width, size.width, False))

    def forward(self, ids: Tensor) -> Tensor:
        """`[batch, steps]` to `[batch, steps, width]`. No shape depends on the ids."""
        parts = [
            project(table((ids - start).clamp(0, end - start - 1)))
            * ((ids >= start) & (ids < end))[..., None]
            for (start, end), table, project in zip(
                self.bands, self.tables, self.projections, strict=True
            )
        ]
        embedded: Tensor = torch.stack(parts).sum(dim=0) * self.scale
        return embedded


class RelativeLayer(nn.Module):
    """Attention by content and by distance, over the memory and the segment, then feed-forward."""

    def __init__(self, size: TransformerXL) -> None:
        super().__init__()
        self.heads, self.pre_norm = size.heads, size.pre_norm
        inner = size.heads * size.head_width
        self.query = nn.Linear(size.width, inner, bias=False)
        self.key_value = nn.Linear(size.width, 2 * inner, bias=False)
        self.distance_key = nn.Linear(size.width, inner, bias=False)
        self.merge = nn.Linear(inner, size.width, bias=False)
        # The paper's u and v: what every query asks of content, and of distance.
        self.content_bias = nn.Parameter(torch.zeros(size.heads, size.head_width))
        self.distance_bias = nn.Parameter(torch.zeros(size.heads, size.head_width))
        self.feed_forward = ReluFeedForward(size.width, size.inner)
        self.attention_norm = nn.LayerNorm(size.width, size.epsilon)
        self.feed_forward_norm = nn.LayerNorm(size.width, size.epsilon)
        self.dropout = nn.Dropout(size.dropout)

    def forward(
        self, x: Tensor, memory: Tensor, codes: Tensor, distance: Tensor, visible: Tensor
    ) -> Tensor:
        """`x` is `[batch, steps, width]`, and `memory` `[batch or 1, remembered, width]`.

        `codes` is `[distances, width]`. `distance` indexes it, and like `visible` is
        `[steps, remembered + steps]`.
        """
        if self.pre_norm:
            normed, memory = self.attention_norm(x), self.attention_norm(memory)
            x = x + self._attend(normed, memory, codes, distance, visible)
            out: Tensor = x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
        else:
            x = self.attention_norm(x + self._attend(x, memory, codes, distance, visible))
            out = self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
        return out

    def _attend(
        self, x: Tensor, memory: Tensor, codes: Tensor, distance: Tensor, visible: Tensor
    ) -> Tensor:
        query = split_heads(self.query(x), self.heads).float()
        remembered = self.key_value(memory).expand(x.shape[0], -1, -1)
        both = torch.cat([remembered, self.key_value(x)], dim=1).float()
        key, value = split_heads(both, 2 * self.heads).chunk(2, dim=1)

        distance_keys = split_heads(self.distance_key(codes), self.heads)
        by_distance = (query + self.distance_bias[:, None]) @ distance_keys.mT
        scores = by_distance.gather(-1, distance.expand(x.shape[0], self.heads, -1, -1)).float()
        scores = scores + (query + self.content_bias[:, None]) @ key.mT
        scores = (scores / query.shape[-1] ** 0.5).masked_fill(~visible, -torch.inf)
        mixed = scores.softmax(dim=-1) @ value
        out: Tensor = self.dropout(self.merge(mixed.transpose(1, 2).flatten(2)))
        return out


class XLEncoder(Encoder):
    def __init__(self, size: TransformerXL) -> None:
        super().__init__()
        self.size, self.width = size, size.width
        self.words = AdaptiveEmbedding(size)
        self.dropout = nn.Dropout(size.dropout)
        self.layers = nn.ModuleList(RelativeLayer(size) for _ in range(size.layers))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """It is causal, so padding at the end changes nothing and the mask is not needed.

        With `same_length`, where segments are cut does not change the states. Training then goes
        by segments, whose cost is linear in the length, and the exported graph takes one pass.
        """
        if not (self.training and self.size.same_length):
            return self.segment(ids)[0]
        memories, states = None, []
        for part in torch.split(ids, SEGMENT, dim=1):
            state, memories = self.segment(part, memories)
            states.append(state)
        return torch.cat(states, dim=1)

    def segment(
        self, ids: Tensor, memories: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """A segment's states, and each layer's memory for the next. The first one is zeros."""
        size, x = self.size, self.dropout(self.words(ids))
        keys = torch.arange(size.memory + ids.shape[1], device=ids.device)
        distance = keys[size.memory :, None] - keys
        visible = distance >= 0
        if size.same_length:
            visible = visible & (distance < size.memory)
        farthest = size.farthest if size.farthest > 0 else None
        codes = sinusoids(keys.clamp(0, farthest), size.width)

        memories = memories or [x.new_zeros(1, size.memory, size.width)] * size.layers
        kept = []
        for layer, memory in zip(self.layers, memories, strict=True):
            seen = torch.cat([memory.expand(x.shape[0], -1, -1), x], dim=1)
            kept.append(seen[:, ids.shape[1] :].detach())
            x = layer(x, memory, codes, distance.clamp(min=0), visible)
        return x, kept


def xl_backbone(texts: Sequence[str]) -> Backbone:
    """A small one, to train from nothing."""
    words = commonest_words(texts, _WORDS)
    size = TransformerXL(words=len(words), cutoffs=tuple(c for c in _CUTOFFS if c < len(words)))
    tokenizer = word_tokenizer(words, lowercase=True)
    return Backbone(
        "transformer-xl",
        size,
        XLEncoder(size),
        tokenizer,
        pretrained=False,
        lr=1e-3,
        window=512,
        longest_window=4096,
    )
