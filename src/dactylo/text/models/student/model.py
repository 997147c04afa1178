"""A student's encoder. `padding_mask` is 1 at real tokens and 0 at padding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.text.models.model import Encoder
from dactylo.text.models.student.config import StudentArchitecture

_TOKEN_DROPOUT = 0.1
_DROPOUT = 0.1


class StudentEncoder(Encoder):
    """Pools its own tokens, so its states are a single step: `[windows, 1, width]`."""

    def __init__(self, config: StudentArchitecture) -> None:
        super().__init__()
        self.width = config.embedding_width + 2 * config.channels
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_width)
        self.convolution = nn.Linear(3 * config.embedding_width, config.channels)

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        mask = padding_mask[..., None].float()
        x = self.embeddings(ids)
        if self.training:
            x = x * (torch.rand_like(mask) > _TOKEN_DROPOUT)
        if torch.compiler.is_exporting():
            hidden = self._convolve_by_lookup(ids, padding_mask)
        else:
            padded = F.pad(x * mask, (0, 0, 1, 1))
            triples = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=-1)
            hidden = self.convolution(triples).relu() * mask
        mean = (mask / mask.sum(dim=1, keepdim=True)).transpose(1, 2)  # `[windows, 1, tokens]`
        pooled = torch.cat([mean @ x, hidden.amax(dim=1, keepdim=True), mean @ hidden], dim=-1)
        return F.dropout(pooled, _DROPOUT, self.training)

    def _convolve_by_lookup(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        """Return the convolution as a sum of three lookups, `[windows, tokens, channels]`.

        ONNX Runtime computes the tables once, on loading. That is too costly for a training step.
        """
        table = F.pad(self.embeddings.weight, (0, 0, 0, 1))
        padding = len(table) - 1
        left, middle, right = (table @ part.T for part in self.convolution.weight.chunk(3, dim=1))
        is_padding = torch.arange(len(table))[:, None] == padding
        middle = torch.where(is_padding, -1e9, middle + self.convolution.bias)  # ReLU makes it 0
        ids = F.pad(torch.where(padding_mask.bool(), ids, padding), (1, 1), value=padding)
        return (
            F.embedding(ids[:, :-2], left)
            + F.embedding(ids[:, 1:-1], middle)
            + F.embedding(ids[:, 2:], right)
        ).relu()
