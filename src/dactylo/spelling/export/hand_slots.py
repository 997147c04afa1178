"""`read.steady` and the cleaning before it, in tensor operations."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.control_flow import State, while_loop
from dactylo.spelling.data.hand_slots import SAME_HAND_DISTANCE
from dactylo.spelling.data.landmarks import MAX_COORDINATE, POINTS, palm_size

_CHOICES = [
    [[0, 0], [0, 0]],
    [[1, 0], [0, 0]],
    [[0, 0], [1, 0]],
    [[0, 1], [0, 0]],
    [[0, 0], [0, 1]],
    [[1, 0], [0, 1]],
    [[0, 1], [1, 0]],
]
"""What a frame may do, by place and detection: nothing, place the upper, the lower, or both."""
_NEVER = 1e9


class AssignSlots(nn.Module):
    """Keeps each physical hand of `[frames, 126]` in one of the two places."""

    choices: Tensor
    second_alone: Tensor

    def __init__(self) -> None:
        super().__init__()
        choices = torch.tensor(_CHOICES, dtype=torch.float32)
        self.register_buffer("choices", choices, persistent=False)
        self.register_buffer(
            "second_alone", choices[:, 1].sum(1) * (choices.sum((1, 2)) == 1), persistent=False
        )

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """The columns, and whether there is any hand in them."""
        hands, seen = _top_to_bottom(*_cleaned(columns))
        centres = hands[..., :2].mean(2)
        upper, lower = seen.unbind(1)
        gap = (centres[:, 0] - centres[:, 1]).square().sum(-1).sqrt()
        twice = lower * (gap < SAME_HAND_DISTANCE * palm_size(hands).mean(1))
        pair = lower - twice
        allowed = torch.stack([1 - upper, upper - pair, upper - pair, twice, twice, pair, pair], 1)

        placing = self.choices[self._chosen(centres, allowed, lower.sum() > 0)]
        placed = torch.where(
            placing.sum(2, keepdim=True) > 0, placing @ hands.flatten(2), torch.nan
        )
        return placed.reshape(-1, 2, POINTS, 3).permute(0, 3, 1, 2).flatten(1), upper.sum() > 0

    def _chosen(self, centres: Tensor, allowed: Tensor, ever_two: Tensor) -> Tensor:
        """For each frame, the allowed choice by which the hands travel least."""
        choices, barred = self.choices, _NEVER * (1 - allowed)
        closed = _NEVER * self.second_alone[:, None]
        frames = torch.arange(centres.shape[0])
        # Without two hands at once the second place never opens, and the first allowed choice wins.
        end = (frames.max() + 1) * ever_two

        def step(at: Tensor, last: Tensor, opened: Tensor, chosen: Tensor) -> State:
            found = centres.index_select(0, at[None])
            travel = (found - last[:, None]).square().sum(-1).sqrt() * opened
            costs = choices.flatten(1) @ travel.reshape(4, 1) + closed * (1 - opened[1:])
            best = (-costs[:, 0] - F.embedding(at, barred)).argmax(0, keepdim=True)
            placing = choices.index_select(0, best)[0]
            used = placing.sum(1, keepdim=True)
            last = last * (1 - used) + placing @ found[0]
            return (
                at + 1,
                last,
                torch.maximum(opened, used),
                torch.where(frames == at, best, chosen),
            )

        state = frames.new_zeros(()), torch.zeros(2, 2), torch.zeros(2, 1), allowed.argmax(1)
        return while_loop(lambda at, *_: at < end, step, state)[-1]


def _cleaned(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Hands `[frames, 2, 21, 3]` with 0 for what is no number, and 1 for each that is a hand."""
    valid = columns.abs() < MAX_COORDINATE
    hands = torch.where(valid, columns, 0).reshape(-1, 3, 2, POINTS)
    whole = valid.to(hands.dtype).reshape(hands.shape)[:, :2].amin((1, 3))
    spread = (hands[:, :2].amax(3) - hands[:, :2].amin(3)).sum(1)
    return hands.permute(0, 2, 3, 1), whole * (spread > 0)


def _top_to_bottom(hands: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """With each frame's upper hand, or its only one, first."""
    depth = hands[..., 1].mean(2) + _NEVER * (1 - seen)
    swap = (depth[:, 1:] < depth[:, :1]).to(hands.dtype)
    order = torch.stack([torch.cat([1 - swap, swap], 1), torch.cat([swap, 1 - swap], 1)], 1)
    return (order @ hands.flatten(2)).reshape(hands.shape), (order @ seen[..., None])[..., 0]
