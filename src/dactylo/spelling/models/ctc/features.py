"""The features of the hands, lips and arms, from raw landmarks. This runs inside the graph."""

from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.spelling.data.landmarks import (
    ARMS,
    BODY_POINTS,
    LIPS,
    MAX_COORDINATE,
    PARENTS,
    POINTS,
    TIP_SLICE,
    TIPS,
    handedness,
    palm_size,
)

_JOINTS = [2, 3, 5, 6, 7, 9, 10, 11, 13, 14, 15, 17, 18]
_DISTANCE_PAIRS = [
    *combinations(TIPS, 2),
    *[(tip, 0) for tip in TIPS],
    *[(4, joint) for joint in _JOINTS[2:]],  # the thumb tells a, e, m, n, s and t apart
    *[(3, joint) for joint in (6, 10, 14)],
    *[(8, 5), (12, 9), (16, 13), (20, 17), (6, 10), (7, 11), (10, 14), (14, 18), (8, 11)],
]
"""The landmarks whose distances are features."""
_BONES = [(point + 1, parent) for point, parent in enumerate(PARENTS)]

SHAPE_FEATURES = 3 * 3 * len(_BONES) + len(_DISTANCE_PAIRS)
MOTION_FEATURES = 3 * len(TIPS) + 11

# The terms of `_spelling_score`.
_BASE_ACTIVITY = 0.05
_UPRIGHT_WEIGHT = 0.5
_HEIGHT_WEIGHT = 0.7

_BONE_EPSILON = 0.02
"""Added to a bone's length, in palm lengths, so that a very short one has no strong direction."""


class Features(nn.Module):
    """Picks the spelling hand, mirrors it to a right hand, and computes features for each step."""

    spans: Tensor
    """`[points, bones + pairs]`: multiplying points by it returns the vectors between them."""

    def __init__(self) -> None:
        super().__init__()
        spans = torch.zeros(POINTS, len(_BONES) + len(_DISTANCE_PAIRS))
        for column, (end, start) in enumerate(_BONES + _DISTANCE_PAIRS):
            spans[end, column], spans[start, column] = 1, -1
        self.register_buffer("spans", spans, persistent=False)

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map `[batch, 2 * steps, 126]`, NaN where there is no hand or no frame, to features.

        Returns the shape and the motion, both `[batch, steps, features]` and zero where there is no
        hand, and whether each clip is left-handed, `[batch]`.
        """
        # Batch and time share an axis at first: old TFLite kernels broadcast over four at most.
        valid = columns.abs() < MAX_COORDINATE
        hands = torch.where(valid, columns, 0).reshape(-1, 3, 2, POINTS)  # frame, axis, hand, point
        seen = valid.to(hands.dtype).reshape(hands.shape)[:, :2].amin(dim=(1, 3), keepdim=True)
        # Average the two frames of each step.
        hands, count = (x.reshape(-1, 2, *x.shape[1:]).sum(1) for x in (hands * seen, seen))
        hands = (hands / count.clamp(min=1)).permute(0, 2, 3, 1)  # step, hand, point, axis

        size = palm_size(hands)
        points = (hands - hands[..., :1, :]) / size.clamp(min=1e-6)[..., None, None]
        points, wrist, size = (
            x.reshape(columns.shape[0], -1, *x.shape[1:]) for x in (points, hands[..., 0, :2], size)
        )
        seen = (size > 1e-6).to(hands.dtype)

        use_second = _spelling_score(points, wrist, size, seen).diff(dim=-1)[:, 0] > 0
        points, wrist, size, seen = (
            _select_hand(x, use_second) for x in (points, wrist, size, seen)
        )
        left_handed = handedness(points).sum(1) < 0
        side = torch.where(left_handed, -1.0, 1.0)[:, None, None]
        flip = F.pad(side, (0, 2), value=1.0)
        points, wrist = points * flip[:, :, None], wrist * flip[..., :2]
        return (
            self._shape_features(points),
            _motion_features(points, wrist, size, seen),
            left_handed,
        )

    def _shape_features(self, points: Tensor) -> Tensor:
        """Concatenate the points in camera and palm axes, bone directions, and distances."""
        points = points.transpose(-1, -2)  # batch, step, axis, point
        spans = points @ self.spans
        lengths = (spans * spans).sum(-2, keepdim=True).sqrt()
        bones = len(_BONES)
        directions = spans[..., :bones] / (lengths[..., :bones] + _BONE_EPSILON)

        along = F.normalize(points[..., 9] + points[..., 13], dim=-1, eps=1e-6)
        normal = F.normalize(_cross(points[..., 5] - points[..., 17], along), dim=-1, eps=1e-6)
        local = torch.stack([_cross(along, normal), along, normal], -2) @ points[..., 1:]
        # The factors bring the groups to a similar scale.
        parts = [points[..., 1:], 1.5 * local, directions, 2 * lengths[..., bones:]]
        return torch.cat([part.flatten(2) for part in parts], -1)


def _spelling_score(points: Tensor, wrist: Tensor, size: Tensor, seen: Tensor) -> Tensor:
    """Score each hand, `[batch, 2]`. The one that spells is raised, upright and changes shape."""
    count = seen.sum(1)
    weight = seen / count[:, None].clamp(min=1)
    extension = (points[..., TIP_SLICE, :] ** 2).sum(-1).sqrt()
    change = (extension - (extension * weight[..., None]).sum(1, keepdim=True)) * seen[..., None]
    # An autocovariance, because a handshape lasts for several steps and jitter does not.
    shape_change = (
        ((change * _shift_in_time(change, 2)).mean(-1) * weight).sum(1).clamp(min=0).sqrt()
    )
    upright = -(points[..., 9, 1] * weight).sum(1)
    palm = (size.sum((1, 2)) / count.sum(1).clamp(min=1)).clamp(min=1e-6)
    height = -(wrist[..., 1] * weight).sum(1) / palm[:, None]
    higher = (height - height.mean(-1, keepdim=True)).clamp(-1, 1)
    activity = count.sqrt() * (shape_change + _BASE_ACTIVITY)
    return activity * (_UPRIGHT_WEIGHT * upright + _HEIGHT_WEIGHT * higher).exp()


def _motion_features(points: Tensor, wrist: Tensor, size: Tensor, seen: Tensor) -> Tensor:
    """Return the hand's position and velocities, in palm lengths, softly clipped to ±2."""
    seen = seen[..., None]
    count = seen.sum(1, keepdim=True).clamp(min=1)
    palm = (size[..., None].sum(1, keepdim=True) / count).clamp(min=1e-6)
    position = wrist / palm
    tips = points[..., TIP_SLICE, :].flatten(2)

    def change(x: Tensor, steps: int) -> Tensor:
        return (x - _shift_in_time(x, steps)) * seen * _shift_in_time(seen, steps)

    tip_velocity = change(tips, 1)
    # The factors bring the groups to a similar scale.
    parts = [
        4 * change(position, 1),
        2 * change(position, 4),
        0.5 * (position - position.sum(1, keepdim=True) / count) * seen,
        4 * change(size[..., None] / palm, 1),
        3 * tip_velocity,
        6 * tip_velocity.abs().mean(-1, keepdim=True),
        4 * change(tips, 3).abs().mean(-1, keepdim=True),
        seen * _shift_in_time(seen, 1),
        seen,
    ]
    return 2 * torch.tanh(torch.cat(parts, -1) / 2)


def _select_hand(x: Tensor, use_second: Tensor) -> Tensor:
    """Select one hand of `[batch, steps, 2, ...]` for each clip."""
    return torch.where(use_second.reshape(-1, *[1] * (x.ndim - 2)), x[:, :, 1], x[:, :, 0])


def _shift_in_time(x: Tensor, steps: int) -> Tensor:
    """Delay `[batch, time, ...]` by `steps`, and fill the start with zeros."""
    return F.pad(x, (0, 0) * (x.ndim - 2) + (steps, 0))[:, :-steps]


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return (a * b.roll(-1, -1) - a.roll(-1, -1) * b).roll(-1, -1)


BODY_FEATURES = 4 * BODY_POINTS + 2

_MIN_SIZE = 1e-5
"""A part that is smaller than this counts as not seen."""

# The points in the order in which a mirror shows them.
_LIP_MIRROR_ORDER = [slice(4), slice(22, 40), slice(4, 22)]
_ARM_MIRROR_ORDER = [slice(6, 12), slice(6)]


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


def _part_features(points: Tensor, mirror_order: list[slice], left_handed: Tensor) -> Tensor:
    """Centre and scale one part, `[batch, 2 * steps, 2, points]`, and add its velocity."""
    valid = points.abs() < MAX_COORDINATE
    points = torch.where(valid, points, 0)
    points = points - points.mean(-1, keepdim=True)
    size = (points * points).mean((2, 3), keepdim=True).sqrt()
    seen = valid.to(points.dtype).amin((2, 3), keepdim=True) * (size > _MIN_SIZE)
    points = points * (seen / size.clamp(min=_MIN_SIZE))

    x, y = torch.cat([points[..., each] for each in mirror_order], -1).unbind(2)
    points = torch.where(left_handed[:, None, None], torch.cat([-x, y], -1), points.flatten(2))
    count = _sum_frame_pairs(seen[..., 0])
    points, seen = _sum_frame_pairs(points) / count.clamp(min=1), count.clamp(max=1)
    velocity = (points - _shift_in_time(points, 1)) * (seen * _shift_in_time(seen, 1))
    # The factors bring the groups to a similar scale.
    return torch.cat([0.5 * points, torch.tanh(4 * velocity), seen], -1)


def _sum_frame_pairs(x: Tensor) -> Tensor:
    """Sum `[batch, 2 * steps, features]` over the two frames of each step."""
    return x.reshape(x.shape[0], -1, 2, x.shape[2]).sum(2)
