"""Preprocesses raw landmarks for the encoder. This runs inside the exported graph."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.control_flow import true_indices
from dactylo.spelling.data.landmarks import MAX_COORDINATE, POINTS
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture

_NUM_HAND_COLUMNS = 2 * 2 * POINTS  # x and y of both hands, which come first
_MIN_DEVIATION = 1e-6
"""A column that varies less than this counts as constant."""


class Frames(nn.Module):
    """Drops frames without a hand, pads or resizes the rest to one length, and standardises."""

    means: Tensor
    scales: Tensor

    def __init__(self, architecture: Seq2SeqArchitecture) -> None:
        super().__init__()
        self.length = architecture.frames
        scales = [1 / each if each else 0.0 for each in architecture.deviations]
        self.register_buffer("means", torch.tensor(architecture.means), persistent=False)
        self.register_buffer("scales", torch.tensor(scales), persistent=False)

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Map `[batch, frames, 164]` with NaNs to `[batch, length, 164]` and a padding mask."""
        values, padding_mask = resize_frames(columns, self.length)
        return (values - self.means) * self.scales * (values != 0), padding_mask


def resize_frames(columns: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Keep the frames with a hand, and zero-pad or linearly shrink them to `length`.

    NaN becomes 0. Also returns a padding mask, `[batch, length]`, that is true at real frames.
    """
    columns = F.pad(columns, (0, 0, 0, 1))  # a zero frame to pad with, so never empty
    columns = torch.where(columns.abs() < MAX_COORDINATE, columns, 0)
    has_hand = columns[..., :_NUM_HAND_COLUMNS].abs().sum(-1) > 0
    count = has_hand.to(columns.dtype).sum(1, keepdim=True)
    target = torch.arange(length, device=columns.device).to(columns.dtype)
    position = (target + 0.5) * (count / length).clamp(min=1) - 0.5
    before = position.floor()

    clip_offset = torch.arange(columns.shape[0], device=columns.device)[:, None] * columns.shape[1]
    rows = columns.flatten(0, 1)
    earlier, later = (
        F.embedding(clip_offset + true_indices(has_hand, ranks), rows)
        for ranks in (before, before + 1)
    )
    weight = (position - before)[..., None]
    return earlier * (1 - weight) + later * weight, target < count


def with_column_statistics(
    architecture: Seq2SeqArchitecture, batches: Iterable[Tensor]
) -> Seq2SeqArchitecture:
    """Return the architecture with the mean and deviation of each column's non-zero values."""
    sums = torch.zeros(3, len(architecture.columns), dtype=torch.float64)
    for columns in batches:
        values = resize_frames(columns, architecture.frames)[0].flatten(0, 1).double()
        sums += torch.stack([(values != 0).sum(0), values.sum(0), values.square().sum(0)])
    _, means, squares = sums / sums[0].clamp(min=1)
    deviations = (squares - means.square()).clamp(min=0).sqrt()
    deviations[deviations < _MIN_DEVIATION] = 0
    statistics = {"means": tuple(means.tolist()), "deviations": tuple(deviations.tolist())}
    return architecture.model_copy(update=statistics)
