"""Computes the features of the lips and arms. This runs inside the exported graph."""

import torch
from torch import Tensor

from dactylo.spelling.data.landmarks import ARMS, BODY_POINTS, LIPS, MAX_COORDINATE
from dactylo.spelling.models.ctc.features import shift_in_time

BODY_FEATURES = 4 * BODY_POINTS + 2

_MIN_SIZE = 1e-5
"""A part that is smaller than this counts as not seen."""

# For each point, the index of the one that takes its place in a mirror.
_LIP_MIRROR_ORDER = [*range(4), *range(22, 40), *range(4, 22)]
_ARM_MIRROR_ORDER = [*range(6, 12), *range(6)]


def body_features(columns: Tensor, left_handed: Tensor) -> Tensor:
    """Map `[batch, 2 * steps, 104]` to `[batch, steps, features]`, with zeros for unseen parts.

    Where `left_handed`, `[batch]`, is true, the body is mirrored as the hand is.
    """
    points = torch.unflatten(columns, -1, (2, BODY_POINTS))
    lips, arms = points[..., : len(LIPS)], points[..., -len(ARMS) :]
    parts = (
        _part_features(lips, _LIP_MIRROR_ORDER, left_handed),
        _part_features(arms, _ARM_MIRROR_ORDER, left_handed),
    )
    return torch.cat(parts, -1)


def _part_features(points: Tensor, mirror_order: list[int], left_handed: Tensor) -> Tensor:
    """Centre and scale one part, `[batch, 2 * steps, 2, points]`, and add its velocity."""
    valid = points.abs() < MAX_COORDINATE
    points = torch.where(valid, points, 0)
    points = points - points.mean(-1, keepdim=True)
    size = (points * points).mean((2, 3), keepdim=True).sqrt()
    seen = valid.to(points.dtype).amin((2, 3), keepdim=True) * (size > _MIN_SIZE)
    points = points * (seen / size.clamp(min=_MIN_SIZE))

    x, y = points[..., mirror_order].unbind(2)
    points = torch.where(left_handed[:, None, None], torch.cat([-x, y], -1), points.flatten(2))
    count = _sum_frame_pairs(seen[..., 0])
    points, seen = _sum_frame_pairs(points) / count.clamp(min=1), count.clamp(max=1)
    velocity = (points - shift_in_time(points, 1)) * (seen * shift_in_time(seen, 1))
    # The factors bring the groups to a similar scale.
    return torch.cat([0.5 * points, torch.tanh(4 * velocity), seen], -1)


def _sum_frame_pairs(x: Tensor) -> Tensor:
    """Sum `[batch, 2 * steps, features]` over the two frames of each step."""
    return x.reshape(x.shape[0], -1, 2, x.shape[2]).sum(2)
