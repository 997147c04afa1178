"""Distillation as a `Task` for the trainer (Hinton et al., 2015)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.distill.student import TrainingStudent
from dactylo.text.distill.targets import TeacherTargets
from dactylo.text.models.model import Regularization
from dactylo.text.train.fingerprint import Origin
from dactylo.text.train.loss import log_loss
from dactylo.text.train.task import Batch, TextTask
from dactylo.training.config import TrainingOptions
from dactylo.training.task import Loss

_TEMPERATURE = 1.5
"""Softens both models' scores, so that the student also learns which wrong labels are close."""
_LABEL_SHARE = 0.3
"""The share of a labelled row's loss that is on its own label."""
_VECTOR_WEIGHT = 10
"""The weight of the cosine distance to the teacher's vector, which says more than its scores."""
_FULL_VECTOR_WIDTH = 128
"""A narrower vector says little more, and gets a smaller weight."""
_MIN_SCORE = 1e-6
_REGULARIZATION = Regularization(weight_decay=0.01, ema_epochs=0, word_dropout=0.1)


class _Targets(NamedTuple):
    truth: Tensor
    """`[texts, labels]`: multi-hot labels."""
    soft: Tensor
    """`[texts, labels]`: the teacher's scores at `_TEMPERATURE`."""
    vectors: Tensor
    """`[texts, the teacher's width]`."""
    label_share: Tensor
    """`[texts]`: 0 for a text without a label, and 1 for one that the teacher has not scored."""


class DistillationTask(TextTask):
    # The teacher's scores keep a student from overfitting, and few rows would choose badly.
    keep_last_epoch = True

    def __init__(
        self,
        model: TrainingStudent,
        data: TrainingData,
        windower: Windower,
        options: TrainingOptions,
        origin: Origin,
        teacher: TeacherTargets,
    ) -> None:
        super().__init__(
            model, _REGULARIZATION, data, windower, options, origin, added=teacher.added
        )
        self._teacher = teacher

    def _targets(self, rows: Sequence[int]) -> _Targets:
        indices = self._teacher.rows[rows]
        scores = torch.from_numpy(self._teacher.scores[indices])
        if self._data.rule.multi_label:
            soft = (scores.logit(_MIN_SCORE) / _TEMPERATURE).sigmoid()
        else:
            soft = (scores.clamp(min=_MIN_SCORE).log() / _TEMPERATURE).softmax(dim=1)
        is_labelled = np.less(rows, len(self._data.train))
        share = np.where(indices < 0, 1, _LABEL_SHARE * is_labelled).astype(np.float32)
        vectors = torch.from_numpy(self._teacher.vectors[indices]).float()
        return _Targets(super()._targets(rows), soft, vectors, torch.from_numpy(share))

    def _training_loss(self, outputs: Tensor, batch: Batch) -> Loss:
        rule, (truth, soft, vectors, label_share) = self._data.rule, batch.targets
        logits, guesses = outputs.tensor_split([len(rule.labels)], dim=1)
        labelled = log_loss(rule, logits, truth, label_share)
        # The softened loss has gradients that are smaller by the temperature's square.
        softened = _TEMPERATURE**2 * log_loss(rule, logits / _TEMPERATURE, soft, 1 - label_share)
        distance = ((1 - F.cosine_similarity(guesses, vectors)) * (label_share < 1)).sum()
        weight = _VECTOR_WEIGHT * min(1, vectors.shape[1] / _FULL_VECTOR_WIDTH)
        return Loss.of((labelled + softened + weight * distance, len(logits)))
