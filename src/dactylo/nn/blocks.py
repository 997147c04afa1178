"""Residual blocks over sequences: feed-forward, convolution, and local attention with RoPE.

`x` is `[batch, steps, width]`. `padding_mask` is `[batch, steps]`, true at real steps and false at
padding (the opposite of torch's `key_padding_mask`). Padding never changes a real step's output.
"""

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


class ConvolutionBlock(nn.Module):
    """A depthwise convolution over time and then an MLP, inside one residual connection."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel), padding=(0, kernel // 2), groups=width
        )
        self.feed_forward = FeedForward(width, 2 * width)

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        # Conv2d on a channels-last image one pixel high can read the sequence without a copy.
        image = (self.norm(x) * padding_mask[..., None])[:, None].permute(0, 3, 1, 2)
        mixed = self.depthwise(image).permute(0, 2, 3, 1)[:, 0]
        out: Tensor = x + self.feed_forward(mixed)
        return out


class AttentionBlock(nn.Module):
    """Sliding-window self-attention with RoPE, over `window` steps to either side.

    With the window, each step of a long input sees no more than it did in the short training clips.
    """

    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)  # query, key and value
        self.merge = nn.Linear(width, width)  # the output projection

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        position = torch.arange(x.shape[1], device=x.device)
        distance = (position[:, None] - position).abs()
        # A padded step attends to itself, so that no row of the softmax is fully masked.
        attn_mask = (padding_mask[:, None, None] & (distance <= self.window)) | (distance == 0)

        qkv = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        attended = sdpa(apply_rope(query, position), apply_rope(key, position), value, attn_mask)
        out: Tensor = x + self.merge(attended.transpose(1, 2).flatten(2))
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


def apply_rope(x: Tensor, position: Tensor, base: float = ROPE_BASE) -> Tensor:
    """Apply rotary position embeddings (RoPE) to `[..., steps, channels]`.

    Channel `i` pairs with `i + channels / 2`, and each pair rotates in proportion to `position`.
    """
    first, second = x.chunk(2, dim=-1)
    pairs = first.shape[-1]
    angle = position[:, None] * base ** (-torch.arange(pairs, device=x.device) / pairs)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)
