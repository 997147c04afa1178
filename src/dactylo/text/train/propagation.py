"""Label spreading: pseudo-labels for unlabelled texts, smoothed over their nearest neighbours."""

import torch
from torch import Tensor
from torch.nn import functional as F

_NEIGHBOURS = 7
_SIMILARITY_POWER = 3
"""Makes the closest neighbours count most."""
_ITERATIONS = 10
_SHARPENING = 4
_CHUNK_ROWS = 1024


class NeighbourGraph:
    """The symmetric graph that joins each text to those with the most similar vectors."""

    def __init__(self, vectors: Tensor) -> None:
        unit, count = F.normalize(vectors, dim=1), len(vectors)
        k = min(_NEIGHBOURS + 1, count)  # the nearest is the text itself
        nearest = [(chunk @ unit.T).topk(k) for chunk in torch.split(unit, _CHUNK_ROWS)]
        similarity, neighbours = (
            torch.cat(each)[:, 1:].flatten() for each in zip(*nearest, strict=True)
        )
        own = torch.arange(count).repeat_interleave(k - 1)
        rows, columns = torch.cat([own, neighbours]), torch.cat([neighbours, own])
        weights = similarity.clamp(min=1e-3).pow(_SIMILARITY_POWER).repeat(2)
        degrees = torch.zeros(count).index_add_(0, rows, weights)
        self._transitions = torch.sparse_coo_tensor(
            torch.stack([rows, columns]),
            weights / degrees[rows],
            (count, count),
            check_invariants=True,
        ).coalesce()

    def pseudo_labels(self, scores: Tensor, frequencies: Tensor, neighbour_share: float) -> Tensor:
        """Turn a head's `scores` into soft targets, both `[texts, labels]`.

        `neighbour_share` is how much of a text's scores come from its neighbours.

        Some labels would attract too many texts. So each label's total is moved halfway, on a log
        scale, to its share of the labelled rows, `frequencies`.
        """
        spread = scores
        for _ in range(_ITERATIONS):
            spread = scores.lerp(self._transitions @ spread, neighbour_share)
        balanced = spread * (frequencies / spread.sum(dim=0).clamp(min=1e-6)).sqrt()
        return (_SHARPENING * balanced.clamp(min=1e-30).log()).softmax(dim=1)
