"""The encoder-decoder's layers. Sequences are `[batch, steps, width]`."""

from torch import Tensor, nn

from dactylo.nn.blocks import sdpa
from dactylo.nn.transformer import split_heads

KeysAndValues = tuple[Tensor, Tensor]
"""Each `[batch, heads, steps, channels]`."""

_LAYER_NORM_EPS = 1e-6
_ATTENTION_DROPOUT = 0.2
_FEED_FORWARD_DROPOUT = 0.3


def dense(inputs: int, outputs: int, he: bool = False) -> nn.Linear:
    """Return a linear layer without a bias, initialised Glorot-uniform or He-uniform."""
    layer = nn.Linear(inputs, outputs, bias=False)
    if he:
        nn.init.kaiming_uniform_(layer.weight)
    else:
        nn.init.xavier_uniform_(layer.weight)
    return layer


class Attention(nn.Module):
    """Multi-head attention at half the width, with a residual connection and post-norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (dense(width, width // 2) for _ in range(3))
        self.merge = dense(width // 2, width)  # the output projection
        self.dropout = nn.Dropout(_ATTENTION_DROPOUT)
        self.norm = nn.LayerNorm(width, _LAYER_NORM_EPS)

    def keys_and_values(self, x: Tensor) -> KeysAndValues:
        """Project the sequence that is attended to into keys and values, which can be cached."""
        return split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads)

    def forward(self, x: Tensor, kv: KeysAndValues, attn_mask: Tensor) -> Tensor:
        # The scores are scaled by the width of all heads together, and `sdpa` uses one head's.
        query = split_heads(self.query(x) * self.heads**-0.5, self.heads)
        mixed = sdpa(query, *kv, attn_mask).transpose(1, 2).flatten(2)
        out: Tensor = self.norm(x + self.dropout(self.merge(mixed)))
        return out


class Block(nn.Module):
    """A post-norm transformer block. `kv` makes it self-attention or cross-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = Attention(width, heads)
        self.feed_forward = nn.Sequential(
            dense(width, 2 * width),
            nn.GELU(),
            nn.Dropout(_FEED_FORWARD_DROPOUT),
            dense(2 * width, width, he=True),
        )
        self.norm = nn.LayerNorm(width, _LAYER_NORM_EPS)

    def forward(self, x: Tensor, kv: KeysAndValues, attn_mask: Tensor) -> Tensor:
        x = self.attention(x, kv, attn_mask)
        out: Tensor = self.norm(x + self.feed_forward(x))
        return out
