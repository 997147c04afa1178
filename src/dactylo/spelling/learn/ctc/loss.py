"""Clips as padded tensors, and the loss on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.spelling.clip import BLANK, FRAMES_A_STEP, Clip, steps_for
from dactylo.spelling.landmarks import HAND_COLUMNS
from dactylo.spelling.learn.task import padded

UNKNOWN = -100


class Batch(NamedTuple):
    columns: Tensor
    """`[batch, frames, columns]`, padded with NaN."""
    steps: Tensor
    """`[batch]`: each clip's length in model steps."""
    targets: Tensor
    """The classes of all phrases, end to end."""
    lengths: Tensor
    """`[batch]`: each phrase's length."""
    shown: Tensor
    """`[batch, steps]`: each step's class, where the clip is composed."""
    source: Tensor | None = None
    """`[batch, steps]`: for spliced clips, which of the batch's steps stands in each place."""


def collate(clips: Sequence[Clip], alphabet: str, names: tuple[str, ...] = HAND_COLUMNS) -> Batch:
    classes = {0: BLANK} | {ord(char): index + 1 for index, char in enumerate(alphabet)}
    columns = padded(clips, names)
    shown = np.full((len(clips), steps_for(columns.shape[1])), UNKNOWN)
    for row, clip in enumerate(clips):
        if clip.shown is not None:
            own = [classes[code] for code in clip.shown[::FRAMES_A_STEP].tolist()]
            shown[row, : len(own)] = own
    return Batch(
        columns,
        torch.tensor([steps_for(len(clip.frames)) for clip in clips]),
        torch.tensor(
            [classes[ord(char)] for clip in clips for char in clip.phrase], dtype=torch.long
        ),
        torch.tensor([len(clip.phrase) for clip in clips]),
        torch.from_numpy(shown),
    )


def spelling_loss(model: nn.Module, batch: Batch) -> Tensor:
    """CTC, plus what composed clips tell about each frame.

    The frame terms have heads of their own. CTC wants one spike in a long hold and they want a
    plateau, and a head that serves both drops every letter that it is unsure of.
    """
    among = None if batch.source is None else batch.columns  # for a process with part of the rows
    scores = model(batch.columns, batch.steps, batch.source, among=among)
    # Where frames have labels, each head learns alone, so that their votes are independent.
    composed = batch.shown[:, :1, None] != UNKNOWN
    log_probs = torch.where(composed, scores.ctc.log_softmax(-1), scores.log_probs).transpose(0, 1)
    ctc = F.ctc_loss(log_probs, batch.targets, batch.steps, batch.lengths, BLANK, "sum")

    # A slow letter has thirty times the frames of a fluent one, and should not drown it.
    classes = batch.shown.flatten()
    _, run, lengths = torch.unique_consecutive(classes, return_inverse=True, return_counts=True)
    weight = lengths[run].rsqrt() * (classes != UNKNOWN)
    return (
        ctc / batch.lengths.sum().clamp(min=1)
        + 2 * _frame_loss(scores.shown, classes, weight)
        # One frame cannot tell a held shape from a passing one, so the stem is not asked to.
        + 0.5 * _frame_loss(scores.stem, classes, weight * (classes != BLANK))
    )


def _frame_loss(logits: Tensor, classes: Tensor, weight: Tensor) -> Tensor:
    losses = F.cross_entropy(logits.flatten(0, 1), classes, reduction="none")
    return (losses * weight).sum() / weight.sum().clamp(min=1)
