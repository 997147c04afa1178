"""The `scratch` backbone: a small transformer encoder over whole words.

`padding_mask` is 1 at real tokens and 0 at padding.
"""

import torch
from torch import Tensor, nn

from dactylo.errors import arg
from dactylo.nn.blocks import EncoderLayer, sinusoids
from dactylo.text.models.base import Backbone, BackboneRequest
from dactylo.text.models.model import Encoder
from dactylo.text.models.scratch.config import ScratchArchitecture
from dactylo.text.models.word_vocabulary import most_common_words, read_vectors, word_tokenizer
from dactylo.training.overrides import refuse_overrides

_MAX_WORDS = 5000
_LR = 1e-3
_WINDOW = 1000
_MAX_WINDOW = 4096
_EMBEDDING_INIT_STD = 0.1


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

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        position = torch.arange(ids.shape[1], device=ids.device)
        x: Tensor = self.dropout(self.words(ids) + sinusoids(position, self.width))
        for layer in self.layers:
            x = layer(x, padding_mask.bool())
        return x


def scratch_backbone(request: BackboneRequest) -> Backbone:
    """Build an untrained backbone with the texts' words, and GloVe embeddings if given."""
    words = most_common_words(request.texts, _MAX_WORDS)
    config, glove = ScratchArchitecture(vocab_size=len(words)).overridden(request.overrides), None
    if request.vectors:
        refuse_overrides(request.overrides, ["width"], f"{arg('vectors')} sets the width")
        glove = read_vectors(request.vectors, words)
        config = config.model_copy(update={"width": glove.shape[1]})
    encoder = ScratchEncoder(config)
    with torch.no_grad():
        embeddings = encoder.words.weight
        embeddings.copy_(_EMBEDDING_INIT_STD * embeddings if glove is None else glove)
    tokenizer = word_tokenizer(words, lowercase=True)
    return Backbone(
        "scratch",
        config,
        encoder,
        tokenizer,
        pretrained=False,
        lr=_LR,
        window=_WINDOW,
        max_window=_MAX_WINDOW,
    )
