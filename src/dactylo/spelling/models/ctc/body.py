"""From the lips and arms to what the network reads. This runs inside the exported graph."""

import torch
from torch import Tensor

from dactylo.spelling.data.landmarks import ARMS, BODY_POINTS, LIPS, MAX_COORDINATE
from dactylo.spelling.models.ctc.features import shift_in_time

BODY_FEATURES = 4 * BODY_POINTS + 2

_LIP_PARTNERS = [*range(4), *range(22, 40), *range(4, 22)]
_ARM_PARTNERS = [*range(6, 12), *range(6)]


def body_features(columns: Tensor, left_handed: Tensor) -> Tensor:
    """`[batch, 2 * steps, 104]` to `[batch, steps, features]`, zero for a part that is not seen.

    Where `left_handed`, which is `[batch]`, the body is mirrored as the hand is.
    """
    points = torch.unflatten(columns, -1, (2, BODY_POINTS))
    lips, arms = points[..., : len(LIPS)], points[..., -len(ARMS) :]
    parts = _part(lips, _LIP_PARTNERS, left_handed), _part(arms, _ARM_PARTNERS, left_handed)
    return torch.cat(parts, -1)


def _part(points: Tensor, partners: list[int], left_handed: Tensor) -> Tensor:
    """`[batch, 2 * steps, 2, points]` about its own centre and in its own size, with its motion."""
    valid = points.abs() < MAX_COORDINATE
    points = torch.where(valid, points, 0)
    points = points - points.mean(-1, keepdim=True)
    size = (points * points).mean((2, 3), keepdim=True).sqrt()
    seen = valid.to(points.dtype).amin((2, 3), keepdim=True) * (size > 1e-5)
    points = points * (seen / size.clamp(min=1e-5))

    x, y = points[..., partners].unbind(2)
    points = torch.where(left_handed[:, None, None], torch.cat([-x, y], -1), points.flatten(2))
    count = _pairs(seen[..., 0])
    points, seen = _pairs(points) / count.clamp(min=1), count.clamp(max=1)
    moves = (points - shift_in_time(points, 1)) * (seen * shift_in_time(seen, 1))
    return torch.cat([0.5 * points, torch.tanh(4 * moves), seen], -1)


def _pairs(x: Tensor) -> Tensor:
    """The sum of each two frames of `[batch, 2 * steps, features]`."""
    return x.reshape(x.shape[0], -1, 2, x.shape[2]).sum(2)
