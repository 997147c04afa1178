"""Transformer-XL (Dai et al., 2019): relative positions, memory, and adaptive embeddings."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from dactylo.nn.transformer import ReluFeedForward, sinusoids, split_heads
from dactylo.text.models.model import Backbone, Encoder
from dactylo.text.models.transformer_xl.config import TransformerXLArchitecture
from dactylo.text.models.word_vocabulary import most_common_words, word_tokenizer

SEGMENT = 128
_WORDS, _CUTOFFS = 20_000, (2000, 8000)


class AdaptiveEmbedding(nn.Module):
    """Rarer words get narrower embeddings, which are projected to the model's width."""

    def __init__(self, config: TransformerXLArchitecture) -> None:
        super().__init__()
        self.scale = config.width**0.5
        self.bands = list(
            pairwise([0, *(config.cutoffs if config.div_val > 1 else ()), config.vocab_size])
        )
        self.tables, self.projections = nn.ModuleList(), nn.ModuleList()
        for band, (start, end) in enumerate(self.bands):
            width = config.embedding_width // config.div_val**band
            table = nn.Embedding(end - start, width)
            nn.init.normal_(table.weight, std=0.02)
            self.tables.append(table)
            plain = config.div_val == 1 and width == config.width
            self.projections.append(
                nn.Identity() if plain else nn.Linear(width, config.width, False)
            )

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

    def __init__(self, config: TransformerXLArchitecture) -> None:
        super().__init__()
        self.heads, self.pre_norm = config.heads, config.pre_norm
        inner = config.heads * config.head_width
        self.query = nn.Linear(config.width, inner, bias=False)
        self.key_value = nn.Linear(config.width, 2 * inner, bias=False)
        self.distance_key = nn.Linear(config.width, inner, bias=False)
        self.merge = nn.Linear(inner, config.width, bias=False)
        # The paper's u and v: what every query asks of content, and of distance.
        self.content_bias = nn.Parameter(torch.zeros(config.heads, config.head_width))
        self.distance_bias = nn.Parameter(torch.zeros(config.heads, config.head_width))
        self.feed_forward = ReluFeedForward(config.width, config.ffn_width)
        self.attention_norm = nn.LayerNorm(config.width, config.epsilon)
        self.feed_forward_norm = nn.LayerNorm(config.width, config.epsilon)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, memory: Tensor, codes: Tensor, distance: Tensor, attn_mask: Tensor
    ) -> Tensor:
        """`x` is `[batch, steps, width]`, and `memory` `[batch or 1, remembered, width]`.

        `codes` is `[distances, width]`. `distance` indexes it, and like `attn_mask` is
        `[steps, remembered + steps]`.
        """
        if self.pre_norm:
            normed, memory = self.attention_norm(x), self.attention_norm(memory)
            x = x + self._attend(normed, memory, codes, distance, attn_mask)
            out: Tensor = x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
        else:
            x = self.attention_norm(x + self._attend(x, memory, codes, distance, attn_mask))
            out = self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
        return out

    def _attend(
        self, x: Tensor, memory: Tensor, codes: Tensor, distance: Tensor, attn_mask: Tensor
    ) -> Tensor:
        query = split_heads(self.query(x), self.heads).float()
        remembered = self.key_value(memory).expand(x.shape[0], -1, -1)
        both = torch.cat([remembered, self.key_value(x)], dim=1).float()
        key, value = split_heads(both, 2 * self.heads).chunk(2, dim=1)

        distance_keys = split_heads(self.distance_key(codes), self.heads)
        by_distance = (query + self.distance_bias[:, None]) @ distance_keys.mT
        scores = by_distance.gather(-1, distance.expand(x.shape[0], self.heads, -1, -1)).float()
        scores = scores + (query + self.content_bias[:, None]) @ key.mT
        scores = (scores / query.shape[-1] ** 0.5).masked_fill(~attn_mask, -torch.inf)
        mixed = scores.softmax(dim=-1) @ value
        out: Tensor = self.dropout(self.merge(mixed.transpose(1, 2).flatten(2)))
        return out


class XLEncoder(Encoder):
    def __init__(self, config: TransformerXLArchitecture) -> None:
        super().__init__()
        self.config, self.width = config, config.width
        self.words = AdaptiveEmbedding(config)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(RelativeLayer(config) for _ in range(config.layers))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """It is causal, so padding at the end changes nothing and the mask is not needed.

        With `same_length`, where segments are cut does not change the states. Training then goes
        by segments, whose cost is linear in the length, and the exported graph takes one pass.
        """
        if not (self.training and self.config.same_length):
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
        config, x = self.config, self.dropout(self.words(ids))
        keys = torch.arange(config.mem_len + ids.shape[1], device=ids.device)
        distance = keys[config.mem_len :, None] - keys
        attn_mask = distance >= 0
        if config.same_length:
            attn_mask = attn_mask & (distance < config.mem_len)
        farthest = config.clamp_len if config.clamp_len > 0 else None
        codes = sinusoids(keys.clamp(0, farthest), config.width)

        memories = memories or [x.new_zeros(1, config.mem_len, config.width)] * config.layers
        kept = []
        for layer, memory in zip(self.layers, memories, strict=True):
            seen = torch.cat([memory.expand(x.shape[0], -1, -1), x], dim=1)
            kept.append(seen[:, ids.shape[1] :].detach())
            x = layer(x, memory, codes, distance.clamp(min=0), attn_mask)
        return x, kept


def xl_backbone(texts: Sequence[str]) -> Backbone:
    """A small one, to train from nothing."""
    words = most_common_words(texts, _WORDS)
    config = TransformerXLArchitecture(
        vocab_size=len(words), cutoffs=tuple(c for c in _CUTOFFS if c < len(words))
    )
    tokenizer = word_tokenizer(words, lowercase=True)
    return Backbone(
        "transformer-xl",
        config,
        XLEncoder(config),
        tokenizer,
        pretrained=False,
        lr=1e-3,
        window=512,
        max_window=4096,
    )
