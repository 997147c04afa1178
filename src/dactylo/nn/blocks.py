"""Blocks over sequences: feed-forward, convolution, attention, and the original transformer's.

`x` is `[batch, steps, width]`. `padding_mask` is `[batch, steps]`, true at real steps and false at
padding (the opposite of torch's `key_padding_mask`). Padding never changes a real step's output.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ROPE_BASE = 500.0
"""RoPE's theta. Trained weights depend on it, and model folders do not store it."""


class FeedForward(nn.Sequential):
    """A pre-norm MLP with SiLU. The caller adds the residual."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, width)
        )


class Positions(NamedTuple):
    """What all the blocks of a network need to know of a batch's steps."""

    padding_mask: Tensor
    """`[batch, steps, 1]`."""
    attn_mask: Tensor
    """`[batch, 1, steps, steps]`: true where a query may attend to a key."""
    cos: Tensor
    sin: Tensor
    """Both `[steps, head width]`, for `apply_rope`. The first half of `sin` is negated."""

    @classmethod
    def of(
        cls, padding_mask: Tensor, window: int, head_width: int, dtype: torch.dtype
    ) -> "Positions":
        """Attention sees `window` steps to either side.

        So each step of a long input sees no more than it did in the short training clips.
        """
        position = torch.arange(padding_mask.shape[1], device=padding_mask.device)
        distance = (position[:, None] - position).abs()
        # A padded step attends to itself, so that no row of the softmax is fully masked.
        attn_mask = (padding_mask[:, None, None] & (distance <= window)) | (distance == 0)
        pairs = head_width // 2
        frequencies = ROPE_BASE ** (-torch.arange(pairs, device=position.device) / pairs)
        angle = position[:, None] * frequencies
        cos, sin = angle.cos().to(dtype), angle.sin().to(dtype)
        return cls(
            padding_mask[..., None],
            attn_mask,
            torch.cat([cos, cos], -1),
            torch.cat([-sin, sin], -1),
        )


class ConvolutionBlock(nn.Module):
    """A depthwise convolution over time and then an MLP. The caller adds the residual."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel), padding=(0, kernel // 2), groups=width
        )
        self.feed_forward = FeedForward(width, 2 * width)

    def forward(self, x: Tensor, positions: Positions) -> Tensor:
        # Conv2d on a channels-last image one pixel high can read the sequence without a copy.
        image = (self.norm(x) * positions.padding_mask)[:, None].permute(0, 3, 1, 2)
        mixed = self.depthwise(image).permute(0, 2, 3, 1).squeeze(1)
        out: Tensor = self.feed_forward(mixed)
        return out


class AttentionBlock(nn.Module):
    """Sliding-window self-attention with RoPE. The caller adds the residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)  # query, key and value
        self.merge = nn.Linear(width, width)  # the output projection

    def forward(self, x: Tensor, positions: Positions) -> Tensor:
        qkv = split_heads(self.project(self.norm(x)), 3 * self.heads)
        query_and_key, value = torch.split(qkv, [2 * self.heads, self.heads], dim=1)
        query, key = apply_rope(query_and_key, positions).chunk(2, dim=1)
        attended = sdpa(query, key, value, positions.attn_mask)
        out: Tensor = self.merge(attended.transpose(1, 2).flatten(2))
        return out


def sdpa(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor) -> Tensor:
    """Apply scaled dot-product attention to `[batch, heads, steps, channels]`.

    `attn_mask` is true where a query may attend to a key.
    """
    if query.device.type != "cpu" or not torch.is_autocast_enabled("cpu"):
        return F.scaled_dot_product_attention(query, key, value, attn_mask)
    # On a CPU this kernel's backward pass is four times slower in bfloat16.
    with torch.autocast("cpu", enabled=False):
        return F.scaled_dot_product_attention(query.float(), key.float(), value.float(), attn_mask)


def apply_rope(x: Tensor, positions: Positions) -> Tensor:
    """Apply rotary position embeddings (RoPE) to `[..., steps, channels]`.

    Channel `i` pairs with `i + channels / 2`, and each pair rotates in proportion to the step.
    """
    first, second = x.chunk(2, dim=-1)
    return x * positions.cos + torch.cat([second, first], dim=-1) * positions.sin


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


class Pooling(nn.Module):
    """Pools by `kind`: the `first` or `last` real step, the `mean`, or learned `attention`."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        if kind == "attention":
            self.query = nn.Parameter(torch.zeros(width))  # zeros make it start as mean pooling

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        """Pool `[batch, steps, width]` to `[batch, width]`. The mask is `[batch, steps]`."""
        if self.kind == "first":
            return x[:, 0]
        if self.kind == "attention":
            scores = (x * self.query).sum(dim=-1)
            weights = scores.masked_fill(~padding_mask, -torch.inf).softmax(dim=1)
        elif self.kind == "last":
            steps = torch.arange(1, x.shape[1] + 1, device=x.device)
            weights = (steps == padding_mask.sum(dim=1, keepdim=True)).to(x.dtype)
        else:
            weights = padding_mask / padding_mask.sum(dim=1, keepdim=True)
        return (x * weights[..., None]).sum(dim=1)
