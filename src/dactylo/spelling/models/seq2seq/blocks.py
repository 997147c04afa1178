"""The encoder-decoder's layers. Sequences are `[batch, steps, width]`."""

from torch import Tensor, nn

from dactylo.nn.blocks import sdpa
from dactylo.nn.transformer import split_heads

KeysAndValues = tuple[Tensor, Tensor]
"""Each `[batch, heads, steps, channels]`."""

_EPSILON = 1e-6


def dense(inputs: int, outputs: int, he: bool = False) -> nn.Linear:
    """Without a bias. It starts Glorot-uniform, or He-uniform."""
    layer = nn.Linear(inputs, outputs, bias=False)
    if he:
        nn.init.kaiming_uniform_(layer.weight)
    else:
        nn.init.xavier_uniform_(layer.weight)
    return layer


class Attention(nn.Module):
    """Attention at half the width, with its residual sum and the normalisation after it."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (dense(width, width // 2) for _ in range(3))
        self.merge, self.dropout = dense(width // 2, width), nn.Dropout(0.2)
        self.norm = nn.LayerNorm(width, _EPSILON)

    def of(self, source: Tensor) -> KeysAndValues:
        return split_heads(self.key(source), self.heads), split_heads(
            self.value(source), self.heads
        )

    def forward(self, x: Tensor, source: KeysAndValues, attn_mask: Tensor) -> Tensor:
        # Scores are scaled by all the heads' width, and `attend` scales by one head's.
        query = split_heads(self.query(x) * self.heads**-0.5, self.heads)
        mixed = sdpa(query, *source, attn_mask).transpose(1, 2).flatten(2)
        out: Tensor = self.norm(x + self.dropout(self.merge(mixed)))
        return out


class Block(nn.Module):
    """Attention, then a feed-forward network with its own residual sum and normalisation."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = Attention(width, heads)
        self.feed_forward = nn.Sequential(
            dense(width, 2 * width), nn.GELU(), nn.Dropout(0.3), dense(2 * width, width, he=True)
        )
        self.norm = nn.LayerNorm(width, _EPSILON)

    def forward(self, x: Tensor, source: KeysAndValues, attn_mask: Tensor) -> Tensor:
        x = self.attention(x, source, attn_mask)
        out: Tensor = self.norm(x + self.feed_forward(x))
        return out
