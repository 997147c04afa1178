"""Training a CTC model: its batches, loss, optimizers and splicing augmentation.

Recorded clips have no alignment, so the cuts come from the greedy output of the model that is being
trained. A clip is left whole until that output has the right number of characters.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.optim import Optimizer

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.clip import FRAMES_PER_STEP, Clip, min_ctc_steps, num_steps
from dactylo.spelling.data.landmarks import HAND_COLUMNS, Ints
from dactylo.spelling.decoding.language import load_prior
from dactylo.spelling.models.ctc.config import CtcRegularization
from dactylo.spelling.models.ctc.decoder import CtcDecoder
from dactylo.spelling.models.ctc.model import CtcModel
from dactylo.spelling.train.task import SpellingTask, pad_clips
from dactylo.training.devices import CPU, OnDevice
from dactylo.training.optimizers import muon_and_adamw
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
    input_lengths: tuple[int, ...]
    """The same as `steps`. torch reads a CTC loss's lengths on the CPU, and would wait for them."""
    target_lengths: tuple[int, ...]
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
    steps = tuple(num_steps(len(clip.frames)) for clip in clips)
    return Batch(
        columns,
        torch.tensor(steps),
        torch.tensor(targets, dtype=torch.long),
        steps,
        tuple(len(clip.phrase) for clip in clips),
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
        (_ctc_loss(log_probs, batch), len(batch.targets)),
        (_SHOWN_WEIGHT * _frame_loss(scores.shown, batch.shown, weight), weight.sum()),
        (_STEM_WEIGHT * _frame_loss(scores.stem, batch.shown, stem_weight), stem_weight.sum()),
    )


def _ctc_loss(log_probs: Tensor, batch: Batch) -> Tensor:
    """Sum the CTC loss of `[batch, steps, classes]`. Apple's GPUs lack it, so the CPU runs it."""
    device = log_probs.device if log_probs.is_cuda else "cpu"
    by_step, targets = log_probs.transpose(0, 1).to(device), batch.targets.to(device)
    lengths = batch.input_lengths, batch.target_lengths
    total = F.ctc_loss(by_step, targets, *lengths, BLANK, "sum")  # type: ignore[arg-type]
    return total.to(log_probs.device)


def _run_lengths(classes: Tensor) -> Tensor:
    """Return, for each step of `[batch, steps]`, the length of its run of equal classes."""
    run = F.pad((classes[:, 1:] != classes[:, :-1]).long(), (1, 0)).cumsum(1)
    ones = torch.ones_like(run, dtype=torch.float32)
    return torch.zeros_like(ones).scatter_add(1, run, ones).gather(1, run)


def _frame_loss(logits: Tensor, classes: Tensor, weight: Tensor) -> Tensor:
    losses = F.cross_entropy(logits.flatten(0, 1), classes.flatten(), reduction="none")
    return (losses * weight.flatten()).sum()


@torch.no_grad()
def find_cuts(
    model: nn.Module, clips: Sequence[tuple[Batch, int]], batch_size: int
) -> list[list[int]]:
    """Return the steps between the characters of each clip, which is a batch and a row of it."""
    if not clips:
        return []
    columns = [batch.columns[row] for batch, row in clips]
    steps = [batch.input_lengths[row] for batch, row in clips]
    order, paths = sorted(range(len(clips)), key=lambda index: len(columns[index])), []
    for start in range(0, len(order), batch_size):
        part = order[start : start + batch_size]
        padded = pad_sequence([columns[i] for i in part], batch_first=True, padding_value=np.nan)
        scores = model.eval()(padded, torch.tensor([steps[index] for index in part]))
        paths.append(scores.log_probs.argmax(-1))
    # One copy, as each waits for the device.
    joined = torch.cat([each.flatten() for each in paths]).cpu()
    rows = torch.split(joined, [each.shape[1] for each in paths for _ in range(len(each))])
    by_index = dict(zip(order, rows, strict=True))
    return [_cut_points(by_index[index][:length].numpy()) for index, length in enumerate(steps)]


def splice_batch(batch: Batch, cuts: Mapping[int, list[int]], rng: np.random.Generator) -> Batch:
    """Return the batch with the endings of the rows in `cuts` replaced by one another's."""
    steps, max_steps = batch.input_lengths, batch.shown.shape[1]
    phrases = [each.tolist() for each in torch.split(batch.targets, list(batch.target_lengths))]
    rows = [row for row in cuts if cuts[row] and len(cuts[row]) == len(phrases[row]) - 1]

    source = np.arange(len(steps) * max_steps).reshape(-1, max_steps)
    new_steps, new_phrases = list(steps), list(phrases)
    # Each clip takes an ending from the next, and the last from the first.
    for first, second in pairwise(rows + rows[:1] if len(rows) > 1 else []):
        kept = int(rng.integers(len(cuts[first]))) + 1
        head_end = cuts[first][kept - 1]
        # Take the longest ending that fits the batch and makes no doubled letter at the seam.
        for skipped, tail_start in enumerate(cuts[second], 1):
            length, ending = head_end + steps[second] - tail_start, phrases[second][skipped:]
            phrase = phrases[first][:kept] + ending
            if min_ctc_steps(phrase) <= length <= max_steps and phrase[kept] != phrase[kept - 1]:
                tail = np.arange(tail_start, steps[second])
                source[first, head_end:length] = second * max_steps + tail
                new_steps[first], new_phrases[first] = length, phrase
                break

    source_index, spliced_steps = torch.from_numpy(source), torch.tensor(new_steps)
    is_padding = torch.arange(max_steps) >= spliced_steps[:, None]
    return Batch(
        batch.columns,
        spliced_steps,
        torch.tensor([index for phrase in new_phrases for index in phrase], dtype=torch.long),
        tuple(new_steps),
        tuple(map(len, new_phrases)),
        batch.shown.flatten()[source_index].masked_fill(is_padding, IGNORE_INDEX),
        source_index,
    )


def _cut_points(path: Ints) -> list[int]:
    """Return the steps half-way between the characters of a greedy CTC path."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    runs = [(start, end) for start, end in pairwise(edges.tolist()) if path[start] != BLANK]
    return [(end + start) // 2 for (_, end), (start, _) in pairwise(runs)]


class CtcTask(SpellingTask[CtcModel]):
    regularization: CtcRegularization
    loss_terms = 3  # one for each head

    def optimizers(self, lr: float) -> list[Optimizer]:
        model, decay = self.model, self.regularization.weight_decay
        return muon_and_adamw(model, [model.shape, model.stem, model.blocks], lr, decay)

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        return ctc_and_frame_loss(model, batch)

    def augment_pool(self, batches: list[Batch | None], epoch: int, pool: int) -> list[Any]:
        """Splice a share of each batch. The model aligns a whole pool at once, with one wait."""
        share, processes = self.regularization.splice_share, self.processes
        if not share:
            return batches
        rng = np.random.default_rng([self._config.seed, epoch, 3, pool, processes.rank])
        sizes = [len(batch.steps) if batch else 0 for batch in batches]
        chosen = [rng.permutation(size)[: round(share * size)].tolist() for size in sizes]
        # A run that resumes within the pool no longer has the weights that aligned it.
        key = [epoch, pool, processes.count]
        if not (self.state and self.state["pool"] == key):
            pairs = zip(batches, chosen, strict=True)
            clips = [(batch, row) for batch, rows in pairs if batch for row in rows]
            cuts = find_cuts(OnDevice(self.model, self.device), clips, self._config.batch_size)
            self.state = {"pool": key, "cuts": processes.gather([cuts])}
        found = iter(self.state["cuts"][processes.rank])
        return [
            batch and splice_batch(batch, {row: next(found) for row in rows}, rng)
            for batch, rows in zip(batches, chosen, strict=True)
        ]

    def collate(self, clips: Sequence[Clip]) -> Batch:
        return make_batch(clips, self.model.alphabet, self.model.architecture.columns, self.device)

    def transcribe(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]:
        batch = self.collate([Clip(clip.frames, body=clip.body) for clip in clips])
        scores, texts = model(batch.columns, batch.steps), []
        outputs = [each.cpu().numpy() for each in (scores.log_probs, scores.shown.softmax(-1))]
        prior = load_prior(self.preset.language)
        decoder = CtcDecoder(lambda _: (), self.model.architecture, self.model.alphabet, prior)
        for row, (clip, length) in enumerate(zip(clips, batch.input_lengths, strict=True)):
            steps = decoder.steps([each[row, :length] for each in outputs], clip)
            texts.append(" ".join(decoder.search(steps).hypotheses[0].text.split()))
        return texts
