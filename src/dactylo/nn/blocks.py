"""Residual blocks over sequences. Padding never changes what they give for real steps.

All take `x` as `[batch, steps, width]`, and padding_mask as `[batch, steps]`: false at padding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class FeedForward(nn.Sequential):
    """Normalise, widen, activate, narrow. The caller adds the residual."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, width)
        )


class ConvolutionBlock(nn.Module):
    """Mixes each channel with its neighbours in time, then the channels with each other."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel), padding=(0, kernel // 2), groups=width
        )
        self.feed_forward = FeedForward(width, 2 * width)

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        # As a channels-last picture one pixel high, the sequence needs no copy.
        picture = (self.norm(x) * padding_mask[..., None])[:, None].permute(0, 3, 1, 2)
        mixed = self.depthwise(picture).permute(0, 2, 3, 1)[:, 0]
        out: Tensor = x + self.feed_forward(mixed)
        return out


class AttentionBlock(nn.Module):
    """Self-attention with rotary positions, over `reach` steps to either side.

    The limit makes a long input look, from each step, like the short ones of training.
    """

    def __init__(self, width: int, heads: int, reach: int) -> None:
        super().__init__()
        self.heads, self.reach = heads, reach
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        position = torch.arange(x.shape[1], device=x.device)
        distance = (position[:, None] - position).abs()
        # Padding may see itself, so that no row of the softmax is empty.
        attn_mask = (padding_mask[:, None, None] & (distance <= self.reach)) | (distance == 0)

        projected = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
        mixed = sdpa(apply_rope(query, position), apply_rope(key, position), value, attn_mask)
        out: Tensor = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return out


def sdpa(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor) -> Tensor:
    """Attention over `[batch, heads, steps, channels]`."""
    if query.device.type != "cpu" or not torch.is_autocast_enabled("cpu"):
        return F.scaled_dot_product_attention(query, key, value, attn_mask)
    # On a CPU this kernel's backward pass is four times slower in bfloat16.
    with torch.autocast("cpu", enabled=False):
        return F.scaled_dot_product_attention(query.float(), key.float(), value.float(), attn_mask)


def apply_rope(x: Tensor, position: Tensor, base: float = 500.0) -> Tensor:
    """Rotary positions: turn pairs of channels of `[..., steps, channels]` by their step."""
    first, second = x.chunk(2, dim=-1)
    pairs = first.shape[-1]
    angle = position[:, None] * base ** (-torch.arange(pairs, device=x.device) / pairs)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)
