"""Distillation as a `Task` for the trainer (Hinton et al., 2015)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.distill.targets import TeacherTargets
from dactylo.text.models.model import Backbone, TextModel
from dactylo.text.train.fingerprint import Origin
from dactylo.text.train.loss import log_loss
from dactylo.text.train.task import Batch, TextTask
from dactylo.training.config import TrainingOptions
from dactylo.training.task import Loss

_TEMPERATURE = 2
"""Softens both models' scores, so that the student also learns which wrong labels are close."""
_LABEL_SHARE = 0.3
"""The share of a labelled row's loss that is on its own label."""
_MIN_SCORE = 1e-6


class _Targets(NamedTuple):
    truth: Tensor
    """`[texts, labels]`: multi-hot labels."""
    soft: Tensor
    """`[texts, labels]`: the teacher's scores at `_TEMPERATURE`."""
    label_share: Tensor
    """`[texts]`: 0 for a text without a label, and 1 for one that the teacher has not scored."""


class DistillationTask(TextTask):
    # The teacher's scores keep a student from overfitting, and few rows would choose badly.
    keep_last_epoch = True

    def __init__(
        self,
        model: TextModel,
        backbone: Backbone,
        data: TrainingData,
        windower: Windower,
        options: TrainingOptions,
        origin: Origin,
        teacher: TeacherTargets,
    ) -> None:
        super().__init__(model, backbone, data, windower, options, origin, added=teacher.added)
        self._teacher = teacher

    def _targets(self, rows: Sequence[int]) -> _Targets:
        indices = self._teacher.score_rows[rows]
        scores = torch.from_numpy(self._teacher.scores[indices])
        if self._data.rule.multi_label:
            soft = (scores.logit(_MIN_SCORE) / _TEMPERATURE).sigmoid()
        else:
            soft = (scores.clamp(min=_MIN_SCORE).log() / _TEMPERATURE).softmax(dim=1)
        is_labelled = np.less(rows, len(self._data.train))
        share = np.where(indices < 0, 1, _LABEL_SHARE * is_labelled).astype(np.float32)
        return _Targets(super()._targets(rows), soft, torch.from_numpy(share))

    def _training_loss(self, logits: Tensor, batch: Batch) -> Loss:
        rule, (truth, soft, label_share) = self._data.rule, batch.targets
        # The softened loss has gradients that are smaller by the temperature's square.
        imitation = _TEMPERATURE**2 * log_loss(rule, logits / _TEMPERATURE, soft, 1 - label_share)
        return Loss.of((imitation + log_loss(rule, logits, truth, label_share), len(logits)))
