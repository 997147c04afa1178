"""A student's encoder. `padding_mask` is 1 at real tokens and 0 at padding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.text.models.model import Encoder
from dactylo.text.models.student.config import StudentArchitecture


class StudentEncoder(Encoder):
    """Pools its own tokens, so its states are a single step: `[windows, 1, width]`."""

    def __init__(self, config: StudentArchitecture) -> None:
        super().__init__()
        self.width = config.embedding_width + 2 * config.channels
        self.dropout = config.dropout
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_width)
        self.convolution = nn.Linear(3 * config.embedding_width, config.channels)

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        # Id 0, the unknown token, also stands for what lies beyond the text's ends.
        padded = F.pad(ids * padding_mask, (1, 1))
        triples = torch.stack([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=-1)
        # Padding repeats the first triple, which cannot change the maximum and so needs no mask.
        triples = torch.where(padding_mask[..., None].bool(), triples, triples[:, :1])
        x = self.embeddings(triples)  # `[windows, tokens, 3, embedding width]`
        hidden = self.convolution(x.flatten(2)).relu()
        # A lookup of its own lets an int8 graph keep `x` in 8 bits.
        middle = self.embeddings(ids) if torch.compiler.is_exporting() else x[:, :, 1]
        mean = (padding_mask / padding_mask.sum(dim=1, keepdim=True))[:, None]
        pooled = [mean @ middle, hidden.amax(dim=1, keepdim=True), mean @ hidden]
        return F.dropout(torch.cat(pooled, dim=-1), self.dropout, self.training)
