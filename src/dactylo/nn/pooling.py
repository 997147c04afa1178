"""Pooling of a sequence into one vector.

`padding_mask` is true at real steps and false at padding, which must come last.
"""

import torch
from torch import Tensor, nn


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
