"""One vector for a whole sequence."""

import torch
from torch import Tensor, nn


class Pooling(nn.Module):
    """Takes the `first` or `last` real step, their `mean`, or a mean by learned `attention`."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        if kind == "attention":
            self.query = nn.Parameter(torch.zeros(width))  # so it starts as the mean

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        """`[batch, steps, width]` and `[batch, steps]` to `[batch, width]`. Padding comes last."""
        if self.kind == "first":
            return x[:, 0]
        if self.kind == "attention":
            weights = (
                (x * self.query).sum(dim=-1).masked_fill(~padding_mask, -torch.inf).softmax(dim=1)
            )
        elif self.kind == "last":
            steps = torch.arange(1, x.shape[1] + 1, device=x.device)
            weights = (steps == padding_mask.sum(dim=1, keepdim=True)).to(x.dtype)
        else:
            weights = padding_mask / padding_mask.sum(dim=1, keepdim=True)
        return (x * weights[..., None]).sum(dim=1)
