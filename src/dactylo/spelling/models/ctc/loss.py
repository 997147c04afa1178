"""The CTC model's batches and loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.clip import FRAMES_PER_STEP, Clip, num_steps
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.train.task import pad_clips
from dactylo.training.devices import CPU
from dactylo.training.task import Loss

IGNORE_INDEX = -100

# The weights of the two frame-level losses, beside 1 for CTC.
_SHOWN_WEIGHT = 2.0
_STEM_WEIGHT = 0.5


class Batch(NamedTuple):
    columns: Tensor
    """`[batch, frames, columns]`, padded with NaN."""
    steps: Tensor
    """`[batch]`: each clip's length in model steps."""
    targets: Tensor
    """The classes of all phrases, concatenated."""
    lengths: Tensor
    """`[batch]`: each phrase's length."""
    shown: Tensor
    """`[batch, steps]`: each step's class in a synthetic clip, and otherwise `IGNORE_INDEX`."""
    source: Tensor | None = None
    """`[batch, steps]`: in a spliced batch, the flat index of the step to use at each position."""


def make_batch(
    clips: Sequence[Clip],
    alphabet: Alphabet,
    names: tuple[str, ...] = HAND_COLUMNS,
    device: torch.device = CPU,
) -> Batch:
    """Pad clips into a batch with the columns in `names`, at a length that suits `device`."""
    class_of_code = {0: BLANK} | {ord(char): alphabet.class_of(char) for char in alphabet}
    columns = pad_clips(clips, names, device)
    shown = np.full((len(clips), num_steps(columns.shape[1])), IGNORE_INDEX)
    for row, clip in enumerate(clips):
        if clip.shown is not None:
            labels = [class_of_code[code] for code in clip.shown[::FRAMES_PER_STEP].tolist()]
            shown[row, : len(labels)] = labels
    targets = [class_of_code[ord(char)] for clip in clips for char in clip.phrase]
    return Batch(
        columns,
        torch.tensor([num_steps(len(clip.frames)) for clip in clips]),
        torch.tensor(targets, dtype=torch.long),
        torch.tensor([len(clip.phrase) for clip in clips]),
        torch.from_numpy(shown),
    )


def ctc_and_frame_loss(model: nn.Module, batch: Batch) -> Loss:
    """Return the CTC loss, plus a per-frame cross-entropy on synthetic clips.

    The frame terms have their own heads. CTC wants one spike in a long hold and they want a
    plateau, and a head that is trained on both drops every letter that it is unsure of.
    """
    scores = model(batch.columns, batch.steps, batch.source)
    # Where frames have labels, each head learns alone, so that their votes are independent.
    has_frame_labels = batch.shown[:, :1, None] != IGNORE_INDEX
    log_probs = torch.where(has_frame_labels, scores.ctc.log_softmax(-1), scores.log_probs)

    # A slow letter has thirty times the frames of a fluent one, and should not outweigh it.
    weight = _run_lengths(batch.shown).rsqrt() * (batch.shown != IGNORE_INDEX)
    # One frame cannot tell a held shape from a passing one, so the stem skips the blanks.
    stem_weight = weight * (batch.shown != BLANK)
    return Loss.of(
        (_ctc_loss(log_probs, batch), batch.lengths.sum()),
        (_SHOWN_WEIGHT * _frame_loss(scores.shown, batch.shown, weight), weight.sum()),
        (_STEM_WEIGHT * _frame_loss(scores.stem, batch.shown, stem_weight), stem_weight.sum()),
    )


def _ctc_loss(log_probs: Tensor, batch: Batch) -> Tensor:
    """Sum the CTC loss of `[batch, steps, classes]`. Apple's GPUs lack it, so the CPU runs it."""
    device = log_probs.device if log_probs.is_cuda else "cpu"
    inputs = log_probs.transpose(0, 1), batch.targets, batch.steps, batch.lengths
    by_step, targets, steps, lengths = (each.to(device) for each in inputs)
    return F.ctc_loss(by_step, targets, steps, lengths, BLANK, "sum").to(log_probs.device)


def _run_lengths(classes: Tensor) -> Tensor:
    """Return, for each step of `[batch, steps]`, the length of its run of equal classes."""
    run = F.pad((classes[:, 1:] != classes[:, :-1]).long(), (1, 0)).cumsum(1)
    ones = torch.ones_like(run, dtype=torch.float32)
    return torch.zeros_like(ones).scatter_add(1, run, ones).gather(1, run)


def _frame_loss(logits: Tensor, classes: Tensor, weight: Tensor) -> Tensor:
    losses = F.cross_entropy(logits.flatten(0, 1), classes.flatten(), reduction="none")
    return (losses * weight.flatten()).sum()
