"""The parts of the original transformer (Vaswani et al., 2017).

Sequences are `[batch, steps, width]`, and padding_mask is `[batch, steps]`: false at padding.
"""

import torch
from torch import Tensor, nn

from dactylo.nn.blocks import sdpa


def sinusoids(position: Tensor, width: int) -> Tensor:
    """Positions `[steps]` as `[steps, width]`: the sines of all wavelengths, then the cosines."""
    rates = 10_000 ** (-torch.arange(0, width, 2, device=position.device) / width)
    angle = position[:, None] * rates
    return torch.cat([angle.sin(), angle.cos()], dim=-1)[:, :width]


def split_heads(x: Tensor, heads: int) -> Tensor:
    """`[batch, steps, heads * channels]` to `[batch, heads, steps, channels]`."""
    return torch.unflatten(x, -1, (heads, -1)).transpose(-3, -2)


class ReluFeedForward(nn.Module):
    """Widen, rectify, narrow. The caller normalises, and adds the residual."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.narrow(self.widen(x).relu())
        return out


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward network, each normalised after its residual sum."""

    def __init__(self, width: int, heads: int, head_width: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * heads * head_width, bias=False)
        self.merge = nn.Linear(heads * head_width, width)
        self.feed_forward = ReluFeedForward(width, inner)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        query, key, value = split_heads(self.project(x), 3 * self.heads).chunk(3, dim=1)
        mixed = sdpa(query, key, value, padding_mask[:, None, None]).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.dropout(self.merge(mixed)))
        out: Tensor = self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
        return out
