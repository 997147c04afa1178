"""Class centroids: a summary of the training rows that holds none of their texts.

They tell whether a text is familiar, and stand in for the old rows when a model is trained on.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_PRIOR_VARIANCE = 0.5
"""The variance within a class that is assumed of standardized features, until rows show it."""
_PRIOR_ROWS = 10


class Centroids(nn.Module):
    """Each class as a Gaussian. All classes share one diagonal covariance."""

    means: Tensor
    """`[labels, width]`."""
    std: Tensor
    """`[width]`."""
    counts: Tensor
    """`[labels]`: how many rows each class stands for."""

    def __init__(self, num_labels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(num_labels, width))
        self.register_buffer("std", torch.ones(width))
        self.register_buffer("counts", torch.zeros(num_labels))

    @classmethod
    def fit(cls, vectors: Tensor, membership: Tensor) -> "Centroids":
        """Summarize `vectors` `[rows, width]`. `membership` `[rows, labels]` weights each row."""
        fitted = cls(membership.shape[1], vectors.shape[1])
        fitted.counts = counts = membership.sum(dim=0)
        fitted.means = means = membership.T @ vectors / counts.clamp(min=1e-6)[:, None]
        scatter = membership.sum(dim=1) @ vectors.square() - counts @ means.square()
        freedom = (counts - membership.amax(dim=0)).sum()  # a class's first row shows no spread
        variance = (scatter.clamp(min=0) + _PRIOR_ROWS * _PRIOR_VARIANCE) / (freedom + _PRIOR_ROWS)
        fitted.std = variance.sqrt()
        return fitted

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the cosine of each of `[rows, width]` to its nearest centroid, `[rows]`."""
        return (F.normalize(vectors, dim=-1) @ F.normalize(self.means, dim=-1).T).amax(dim=-1)


def leave_one_out_similarity(vectors: Tensor, membership: Tensor) -> Tensor:
    """Return each row's cosine to the nearest centroid of the other rows, `[rows]`.

    `vectors` is `[rows, width]`, and `membership` is multi-hot, `[rows, labels]`.
    """
    sums, squares = membership.T @ vectors, vectors.square().sum(dim=1, keepdim=True)
    dots = vectors @ sums.T
    other_squares = sums.square().sum(dim=1) - membership * (2 * dots - squares)
    cosines = (dots - membership * squares) / (squares * other_squares).clamp(min=1e-6).sqrt()
    has_others = membership.sum(dim=0) > membership
    return torch.where(has_others, cosines, -1).amax(dim=1)
