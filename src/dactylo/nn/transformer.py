"""The parts of the original transformer (Vaswani et al., 2017).

Sequences are `[batch, steps, width]`. `padding_mask` is `[batch, steps]`, true at real steps and
false at padding (the opposite of torch's `key_padding_mask`).
"""

import torch
from torch import Tensor, nn

from dactylo.nn.blocks import sdpa


def sinusoids(position: Tensor, width: int) -> Tensor:
    """Encode positions `[steps]` as `[steps, width]`, with all the sines before the cosines."""
    frequencies = 10_000 ** (-torch.arange(0, width, 2, device=position.device) / width)
    angle = position[:, None] * frequencies
    return torch.cat([angle.sin(), angle.cos()], dim=-1)[:, :width]


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Reshape `[batch, steps, heads * channels]` to `[batch, heads, steps, channels]`."""
    return torch.unflatten(x, -1, (heads, -1)).transpose(-3, -2)


class ReluFeedForward(nn.Module):
    """A two-layer MLP with ReLU. The caller adds the residual and the layer norm."""

    def __init__(self, width: int, ffn_width: int) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, ffn_width), nn.Linear(ffn_width, width)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.narrow(self.widen(x).relu())
        return out


class EncoderLayer(nn.Module):
    """A post-norm encoder layer: self-attention, then a feed-forward network."""

    def __init__(
        self, width: int, heads: int, head_width: int, ffn_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * heads * head_width, bias=False)  # query, key and value
        self.merge = nn.Linear(heads * head_width, width)  # the output projection
        self.feed_forward = ReluFeedForward(width, ffn_width)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        query, key, value = split_heads(self.project(x), 3 * self.heads).chunk(3, dim=1)
        attended = sdpa(query, key, value, padding_mask[:, None, None]).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.dropout(self.merge(attended)))
        out: Tensor = self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
        return out
