"""`clean_landmarks` and `assign_slots` in tensor operations, for a TFLite file."""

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
"""A frame's possible assignments, each as `[slot, detection]`.

In order: nothing, the upper detection in either slot, the lower one in either, and both either way.
"""
_FORBIDDEN_COST = 1e9


class AssignSlots(nn.Module):
    """Keeps each physical hand of `[frames, 126]` in one of the two slots."""

    choices: Tensor
    second_alone: Tensor
    """1 for the choices that fill only the second slot."""

    def __init__(self) -> None:
        super().__init__()
        choices = torch.tensor(_CHOICES, dtype=torch.float32)
        self.register_buffer("choices", choices, persistent=False)
        self.register_buffer(
            "second_alone", choices[:, 1].sum(1) * (choices.sum((1, 2)) == 1), persistent=False
        )

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reordered columns, and whether there is any hand in them."""
        hands, seen = _sort_top_to_bottom(*_clean(columns))
        centres = hands[..., :2].mean(2)
        upper, lower = seen.unbind(1)
        distance = (centres[:, 0] - centres[:, 1]).square().sum(-1).sqrt()
        duplicate = lower * (distance < SAME_HAND_DISTANCE * palm_size(hands).mean(1))
        pair = lower - duplicate
        allowed = torch.stack(
            [1 - upper, upper - pair, upper - pair, duplicate, duplicate, pair, pair], 1
        )

        assignment = self.choices[self._choose(centres, allowed, lower.sum() > 0)]
        placed = torch.where(
            assignment.sum(2, keepdim=True) > 0, assignment @ hands.flatten(2), torch.nan
        )
        return placed.reshape(-1, 2, POINTS, 3).permute(0, 3, 1, 2).flatten(1), upper.sum() > 0

    def _choose(self, centres: Tensor, allowed: Tensor, ever_two: Tensor) -> Tensor:
        """Return, for each frame, the allowed choice in which the hands move least."""
        choices, forbidden = self.choices, _FORBIDDEN_COST * (1 - allowed)
        second_slot_cost = _FORBIDDEN_COST * self.second_alone[:, None]
        frames = torch.arange(centres.shape[0])
        # Without two hands at once the second slot never opens, and the first allowed choice wins.
        end = (frames.max() + 1) * ever_two

        def step(index: Tensor, last: Tensor, opened: Tensor, chosen: Tensor) -> State:
            current = centres.index_select(0, index[None])
            distances = (current - last[:, None]).square().sum(-1).sqrt() * opened
            costs = choices.flatten(1) @ distances.reshape(4, 1)
            costs = costs + second_slot_cost * (1 - opened[1:])
            best = (-costs[:, 0] - F.embedding(index, forbidden)).argmax(0, keepdim=True)
            assignment = choices.index_select(0, best)[0]
            used = assignment.sum(1, keepdim=True)
            last = last * (1 - used) + assignment @ current[0]
            return (
                index + 1,
                last,
                torch.maximum(opened, used),
                torch.where(frames == index, best, chosen),
            )

        state = frames.new_zeros(()), torch.zeros(2, 2), torch.zeros(2, 1), allowed.argmax(1)
        return while_loop(lambda index, *_: index < end, step, state)[-1]


def _clean(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Return hands `[frames, 2, 21, 3]` with 0 for invalid values, and 1 for each valid hand."""
    valid = columns.abs() < MAX_COORDINATE
    hands = torch.where(valid, columns, 0).reshape(-1, 3, 2, POINTS)
    complete = valid.to(hands.dtype).reshape(hands.shape)[:, :2].amin((1, 3))
    spread = (hands[:, :2].amax(3) - hands[:, :2].amin(3)).sum(1)
    return hands.permute(0, 2, 3, 1), complete * (spread > 0)


def _sort_top_to_bottom(hands: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Put each frame's upper hand, or its only one, first."""
    y = hands[..., 1].mean(2) + _FORBIDDEN_COST * (1 - seen)
    swap = (y[:, 1:] < y[:, :1]).to(hands.dtype)
    order = torch.stack([torch.cat([1 - swap, swap], 1), torch.cat([swap, 1 - swap], 1)], 1)
    return (order @ hands.flatten(2)).reshape(hands.shape), (order @ seen[..., None])[..., 0]
