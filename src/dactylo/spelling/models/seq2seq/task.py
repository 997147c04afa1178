"""Trains an encoder-decoder, with its original recipe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from dactylo.progress import with_progress
from dactylo.spelling.alphabet import Alphabet, normalize_phrase, with_kaggle_first
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.splits import TrainingData
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture, Seq2SeqRegularization
from dactylo.spelling.models.seq2seq.model import Seq2SeqModel, with_column_statistics
from dactylo.spelling.train.task import SpellingTask, pad_clips
from dactylo.training.config import WARMUP_GROWTH, stepped_warmup_cosine_decay
from dactylo.training.devices import call_on, padded_size
from dactylo.training.optimizers import LookaheadRAdam
from dactylo.training.task import Loss

_ACCURACY_CLIPS = 512
"""The number of training clips on which top-1 and top-5 accuracy are measured."""


class Batch(NamedTuple):
    columns: Tensor
    """`[batch, frames, 164]`, padded with NaN."""
    classes: Tensor
    """`[batch, positions + 1]`: the start token, the phrase, the end token, and padding."""


class Seq2SeqTask(SpellingTask[Seq2SeqModel]):
    regularization: Seq2SeqRegularization

    @classmethod
    def new_model(cls, architecture: Architecture, data: TrainingData) -> Seq2SeqModel:
        """Build a model that standardises its input by the training clips' statistics."""
        assert isinstance(architecture, Seq2SeqArchitecture)
        rng = np.random.default_rng(0)
        clips = (data.draw(index, rng) for index in range(data.size))
        batches = (pad_clips([clip], architecture.columns) for clip in clips)
        architecture = with_column_statistics(
            architecture, with_progress(batches, data.size, "Standardising")
        )
        # The original recipe numbers its tokens as Kaggle does, whatever the data holds.
        return Seq2SeqModel(architecture, Alphabet(with_kaggle_first(data.alphabet)))

    def optimizers(self, lr: float) -> list[Optimizer]:
        return [LookaheadRAdam(self.model.parameters(), lr, self.regularization.weight_decay)]

    def lr_multiplier(self, share: float) -> float:
        return stepped_warmup_cosine_decay(share, WARMUP_GROWTH[str(self.preset.warm_up)])

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        targets, padding = batch.classes[:, 1:].flatten(), self.model.tokens.pad
        total = F.cross_entropy(
            model(batch.columns, batch.classes[:, :-1]).flatten(0, 1),
            targets,
            ignore_index=padding,
            reduction="sum",
            label_smoothing=self.regularization.label_smoothing,
        )
        return Loss.of((total, (targets != padding).sum()))

    def validate(self, model: nn.Module) -> dict[str, float]:
        return super().validate(model) | self._top_k_accuracy(model, self._validation_shard())

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        clips = self._training_sample(_ACCURACY_CLIPS)
        return super().training_metrics(model) | self._top_k_accuracy(model, clips)

    def _top_k_accuracy(self, model: nn.Module, clips: Iterator[Clip]) -> dict[str, float]:
        """Measure the top-1 and top-5 accuracy on characters, under teacher forcing."""
        alphabet, max_length = self.model.alphabet, self.model.architecture.positions - 1
        local_ranks = []
        encodable = (
            replace(clip, phrase="".join(filter(alphabet.__contains__, clip.phrase))[:max_length])
            for clip in clips
        )
        for batch in self._in_batches(encodable):
            columns, classes = self.collate(batch)
            logits, targets = model(columns, classes[:, :-1]).cpu(), classes[:, 1:]
            # A tie counts against the model, or one that gives all classes 0 would be perfect.
            ranks = (logits >= logits.gather(2, targets[..., None])).sum(2)
            local_ranks += ranks[targets < len(alphabet)].tolist()
        all_ranks = self.processes.gather(local_ranks)
        if not all_ranks:
            return {}
        return {f"top{k}": fmean(rank <= k for rank in all_ranks) for k in (1, 5)}

    def collate(self, clips: Sequence[Clip]) -> Batch:
        tokens, padding = self.model.tokens, self.model.tokens.pad
        phrases = (normalize_phrase(clip.phrase) for clip in clips)  # some composed ones need it
        rows = [torch.tensor([*tokens.encode(phrase), tokens.end]) for phrase in phrases]
        classes = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)
        architecture = self.model.architecture
        length = min(padded_size(classes.shape[1] - 1, self.device), architecture.positions)
        classes = F.pad(classes, (0, length + 1 - classes.shape[1]), value=padding)
        return Batch(pad_clips(clips, architecture.columns, self.device), classes)

    def transcribe(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]:
        columns = pad_clips(clips, self.model.architecture.columns, self.device)
        classes, _ = call_on(self.device, self.model.generate, columns)
        return [self.model.tokens.decode(row) for row in classes.tolist()]
