"""The `scratch` backbone: a small transformer encoder over whole words."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from dactylo.nn.classic import EncoderLayer, sinusoids
from dactylo.text.architectures import Scratch
from dactylo.text.learn.model import Backbone, Encoder
from dactylo.text.learn.words import commonest_words, read_vectors, word_tokenizer

_WORDS = 5000


class ScratchEncoder(Encoder):
    def __init__(self, size: Scratch) -> None:
        super().__init__()
        self.width = size.width
        self.words = nn.Embedding(size.words, size.width)
        self.dropout = nn.Dropout(size.dropout)
        self.layers = nn.ModuleList(
            EncoderLayer(size.width, size.heads, size.head_width, size.inner, size.dropout)
            for _ in range(size.layers)
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        position = torch.arange(ids.shape[1], device=ids.device)
        x: Tensor = self.dropout(self.words(ids) + sinusoids(position, self.width))
        for layer in self.layers:
            x = layer(x, mask.bool())
        return x


def scratch_backbone(texts: Sequence[str], vectors: Path | None) -> Backbone:
    words = commonest_words(texts, _WORDS)
    start = read_vectors(vectors, words) if vectors else None
    size = Scratch(words=len(words))
    if start is not None:
        size = Scratch(words=len(words), width=start.shape[1])
    encoder = ScratchEncoder(size)
    with torch.no_grad():
        encoder.words.weight.copy_(0.1 * encoder.words.weight if start is None else start)
    tokenizer = word_tokenizer(words, lowercase=True)
    return Backbone(
        "scratch", size, encoder, tokenizer, False, lr=1e-3, window=1000, longest_window=4096
    )
