"""The `scratch` backbone: a small transformer encoder over whole words."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from dactylo.nn.transformer import EncoderLayer, sinusoids
from dactylo.text.models.model import Backbone, Encoder
from dactylo.text.models.scratch.config import ScratchArchitecture
from dactylo.text.models.word_vocabulary import most_common_words, read_vectors, word_tokenizer

_WORDS = 5000


class ScratchEncoder(Encoder):
    def __init__(self, config: ScratchArchitecture) -> None:
        super().__init__()
        self.width = config.width
        self.words = nn.Embedding(config.vocab_size, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(
            EncoderLayer(
                config.width, config.heads, config.head_width, config.ffn_width, config.dropout
            )
            for _ in range(config.layers)
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        position = torch.arange(ids.shape[1], device=ids.device)
        x: Tensor = self.dropout(self.words(ids) + sinusoids(position, self.width))
        for layer in self.layers:
            x = layer(x, mask.bool())
        return x


def scratch_backbone(texts: Sequence[str], vectors: Path | None) -> Backbone:
    words = most_common_words(texts, _WORDS)
    start = read_vectors(vectors, words) if vectors else None
    config = ScratchArchitecture(vocab_size=len(words))
    if start is not None:
        config = ScratchArchitecture(vocab_size=len(words), width=start.shape[1])
    encoder = ScratchEncoder(config)
    with torch.no_grad():
        encoder.words.weight.copy_(0.1 * encoder.words.weight if start is None else start)
    tokenizer = word_tokenizer(words, lowercase=True)
    return Backbone(
        "scratch", config, encoder, tokenizer, False, lr=1e-3, window=1000, max_window=4096
    )
