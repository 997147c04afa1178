"""The encoder-decoder as a task for the trainer, with its original recipe."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from dactylo.spelling.clip import Clip
from dactylo.spelling.learn.data import TrainingData
from dactylo.spelling.learn.seq2seq.model import Seq2SeqModel
from dactylo.spelling.learn.task import SpellingTask, padded
from dactylo.spelling.network import END, PADDING, START
from dactylo.training.devices import call_on
from dactylo.training.optimizers import LookaheadRAdam
from dactylo.training.processes import Processes
from dactylo.training.schedule import stairs_then_cosine
from dactylo.training.settings import Settings
from dactylo.training.task import Loss, Task
from dactylo.training.xla import padded_size

_SMOOTHING = 0.25
_WEIGHT_DECAY = 0.05
_SAMPLE = 512
"""So many training clips give the top-1 and top-5 accuracies."""


class Batch(NamedTuple):
    columns: Tensor
    """`[batch, frames, 164]`, padded with NaN."""
    classes: Tensor
    """`[batch, positions + 1]`: the start, the phrase, the end, and padding."""


class Seq2SeqTask(SpellingTask[Seq2SeqModel]):
    largest_gradient = math.inf

    def __init__(
        self,
        model: Seq2SeqModel,
        data: TrainingData,
        settings: Settings,
        origin: str,
        rise: float,
        processes: Processes = Task.processes,
    ) -> None:
        super().__init__(model, data, settings, f"{origin} {rise}", processes)
        self._rise = rise

    def optimizers(self, lr: float) -> list[Optimizer]:
        return [LookaheadRAdam(self.model.parameters(), lr, _WEIGHT_DECAY)]

    def rate_factor(self, share: float) -> float:
        return stairs_then_cosine(share, self._rise)

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        truth, padding = batch.classes[:, 1:].flatten(), len(self.model.alphabet) + PADDING
        total = F.cross_entropy(
            model(batch.columns, batch.classes[:, :-1]).flatten(0, 1),
            truth,
            ignore_index=padding,
            reduction="sum",
            label_smoothing=_SMOOTHING,
        )
        return Loss.of((total, (truth != padding).sum()))

    def validate(self, model: nn.Module) -> dict[str, float]:
        return super().validate(model) | self._accuracy(model, self._valid_share())

    def training_figures(self, model: nn.Module) -> dict[str, float]:
        return super().training_figures(model) | self._accuracy(model, self._sample(_SAMPLE))

    def _can_learn(self, clip: Clip) -> bool:
        known = set(clip.phrase) <= set(self.model.alphabet)
        return known and len(clip.phrase) < self.model.architecture.positions

    def _accuracy(self, model: nn.Module, clips: Iterator[Clip]) -> dict[str, float]:
        """How often a character is the first choice, or among five, given the right ones before."""
        alphabet, longest, own = self.model.alphabet, self.model.architecture.positions - 1, []
        known = (
            replace(clip, phrase="".join(filter(alphabet.__contains__, clip.phrase))[:longest])
            for clip in clips
        )
        for some in self._in_batches(known):
            columns, classes = self._collate(some)
            logits, truth = model(columns, classes[:, :-1]).cpu(), classes[:, 1:]
            # A tie counts against the model, or one that gives all classes 0 would be perfect.
            ranks = (logits >= logits.gather(2, truth[..., None])).sum(2)
            own += ranks[truth < len(alphabet)].tolist()
        every = self.processes.gather(own)
        return {f"top{k}": fmean(rank <= k for rank in every) for k in (1, 5)} if every else {}

    def _collate(self, clips: Sequence[Clip]) -> Batch:
        alphabet = self.model.alphabet
        start, end, padding = (len(alphabet) + own for own in (START, END, PADDING))
        rows = [torch.tensor([start, *map(alphabet.index, clip.phrase), end]) for clip in clips]
        classes = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)
        architecture = self.model.architecture
        places = min(padded_size(classes.shape[1] - 1, self.device), architecture.positions)
        classes = F.pad(classes, (0, places + 1 - classes.shape[1]), value=padding)
        return Batch(padded(clips, architecture.columns, self.device), classes)

    def _read(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]:
        columns = padded(clips, self.model.architecture.columns, self.device)
        classes, _ = call_on(self.device, self.model.spell, columns)
        return [self.model.text(row) for row in classes.cpu()]
