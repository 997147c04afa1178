"""From raw landmarks to what the network reads. This runs inside the exported graph."""

from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.spelling.data.landmarks import (
    MAX_COORDINATE,
    PARENTS,
    POINTS,
    TIPS,
    handedness,
    palm_size,
)

_JOINTS = [2, 3, 5, 6, 7, 9, 10, 11, 13, 14, 15, 17, 18]
_PAIRS = [
    *combinations(TIPS, 2),
    *[(tip, 0) for tip in TIPS],
    *[(4, joint) for joint in _JOINTS[2:]],  # where the thumb is parts a, e, m, n, s and t
    *[(3, joint) for joint in (6, 10, 14)],
    *[(8, 5), (12, 9), (16, 13), (20, 17), (6, 10), (7, 11), (10, 14), (14, 18), (8, 11)],
]
_BONES = [(point + 1, parent) for point, parent in enumerate(PARENTS)]

SHAPE_FEATURES = 3 * 3 * len(_BONES) + len(_PAIRS)
MOTION_FEATURES = 3 * len(TIPS) + 11


class Features(nn.Module):
    """Picks the hand that spells, makes it a right hand, halves the rate, and describes it."""

    spans: Tensor

    def __init__(self) -> None:
        super().__init__()
        spans = torch.zeros(POINTS, len(_BONES) + len(_PAIRS))
        for column, (end, start) in enumerate(_BONES + _PAIRS):
            spans[end, column], spans[start, column] = 1, -1
        self.register_buffer("spans", spans, persistent=False)

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`[batch, 2 * steps, 126]`, NaN where there is no hand or no frame, to shape and motion.

        Both are `[batch, steps, features]`, and zero where there is no hand. The third result is
        whether each clip was left-handed.
        """
        # The batch and time share an axis at first, as old TFLite kernels broadcast over four.
        valid = columns.abs() < MAX_COORDINATE
        hands = torch.where(valid, columns, 0).reshape(-1, 3, 2, POINTS)  # frame, axis, hand, point
        seen = valid.to(hands.dtype).reshape(hands.shape)[:, :2].amin(dim=(1, 3), keepdim=True)
        hands, count = (x.reshape(-1, 2, *x.shape[1:]).sum(1) for x in (hands * seen, seen))
        hands = (hands / count.clamp(min=1)).permute(0, 2, 3, 1)  # step, hand, point, axis

        size = palm_size(hands)
        points = (hands - hands[..., :1, :]) / size.clamp(min=1e-6)[..., None, None]
        points, wrist, size = (
            x.reshape(columns.shape[0], -1, *x.shape[1:]) for x in (points, hands[..., 0, :2], size)
        )
        seen = (size > 1e-6).to(hands.dtype)

        second = _activity(points, wrist, size, seen).diff(dim=-1)[:, 0] > 0
        points, wrist, size, seen = (_pick(x, second) for x in (points, wrist, size, seen))
        left_handed = handedness(points).sum(1) < 0
        side = torch.where(left_handed, -1.0, 1.0)[:, None, None]
        flip = F.pad(side, (0, 2), value=1.0)
        points, wrist = points * flip[:, :, None], wrist * flip[..., :2]
        return self._shape(points), _motion(points, wrist, size, seen), left_handed

    def _shape(self, points: Tensor) -> Tensor:
        """Points in the camera's axes and the palm's, bone directions, and distances."""
        points = points.transpose(-1, -2)  # batch, step, axis, point
        spans = points @ self.spans
        lengths = (spans * spans).sum(-2, keepdim=True).sqrt()
        bones = len(_BONES)
        directions = spans[..., :bones] / (lengths[..., :bones] + 0.02)

        along = F.normalize(points[..., 9] + points[..., 13], dim=-1, eps=1e-6)
        normal = F.normalize(_cross(points[..., 5] - points[..., 17], along), dim=-1, eps=1e-6)
        local = torch.stack([_cross(along, normal), along, normal], -2) @ points[..., 1:]
        parts = [points[..., 1:], 1.5 * local, directions, 2 * lengths[..., bones:]]
        return torch.cat([part.flatten(2) for part in parts], -1)


def _activity(points: Tensor, wrist: Tensor, size: Tensor, seen: Tensor) -> Tensor:
    """How much each hand looks like spelling, `[batch, 2]`: it is up, and its shape changes."""
    count = seen.sum(1)
    weight = seen / count[:, None].clamp(min=1)
    reach = (points[..., TIPS, :] ** 2).sum(-1).sqrt()
    change = (reach - (reach * weight[..., None]).sum(1, keepdim=True)) * seen[..., None]
    # Jitter does not last from one step to the next, and a handshape does.
    lasting = ((change * shift_in_time(change, 2)).mean(-1) * weight).sum(1).clamp(min=0).sqrt()
    upright = -(points[..., 9, 1] * weight).sum(1)
    palm = (size.sum((1, 2)) / count.sum(1).clamp(min=1)).clamp(min=1e-6)
    height = -(wrist[..., 1] * weight).sum(1) / palm[:, None]
    higher = (height - height.mean(-1, keepdim=True)).clamp(-1, 1)
    return count.sqrt() * (lasting + 0.05) * (0.5 * upright + 0.7 * higher).exp()


def _motion(points: Tensor, wrist: Tensor, size: Tensor, seen: Tensor) -> Tensor:
    """Where the hand is and how it moves, in palm lengths."""
    seen = seen[..., None]
    count = seen.sum(1, keepdim=True).clamp(min=1)
    palm = (size[..., None].sum(1, keepdim=True) / count).clamp(min=1e-6)
    place = wrist / palm
    tips = points[..., TIPS, :].flatten(2)

    def change(x: Tensor, steps: int) -> Tensor:
        return (x - shift_in_time(x, steps)) * seen * shift_in_time(seen, steps)

    fingers = change(tips, 1)
    moves = [
        4 * change(place, 1),
        2 * change(place, 4),
        0.5 * (place - place.sum(1, keepdim=True) / count) * seen,
        4 * change(size[..., None] / palm, 1),
        3 * fingers,
        6 * fingers.abs().mean(-1, keepdim=True),
        4 * change(tips, 3).abs().mean(-1, keepdim=True),
        seen * shift_in_time(seen, 1),
        seen,
    ]
    return 2 * torch.tanh(torch.cat(moves, -1) / 2)


def _pick(x: Tensor, second: Tensor) -> Tensor:
    """One hand of `[batch, steps, 2, ...]` for each clip."""
    return torch.where(second.reshape(-1, *[1] * (x.ndim - 2)), x[:, :, 1], x[:, :, 0])


def shift_in_time(x: Tensor, steps: int) -> Tensor:
    """`[batch, time, ...]` shifted later, with zeros first."""
    return F.pad(x, (0, 0) * (x.ndim - 2) + (steps, 0))[:, :-steps]


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]
