"""A CTC model as a task for the trainer."""

from collections.abc import Sequence

import numpy as np
from torch import nn
from torch.optim import Optimizer

from dactylo.spelling.augment import augment
from dactylo.spelling.clip import Clip, fits
from dactylo.spelling.decode import search
from dactylo.spelling.landmarks import detected
from dactylo.spelling.learn.ctc.loss import Batch, collate, spelling_loss
from dactylo.spelling.learn.ctc.model import CtcModel
from dactylo.spelling.learn.ctc.splice import spliced
from dactylo.spelling.learn.task import SpellingTask
from dactylo.training.optimizers import muon_and_adamw
from dactylo.training.task import Loss

_SPLICED = 0.35


class CtcTask(SpellingTask[CtcModel]):
    loss_terms = 3

    def optimizers(self, lr: float) -> list[Optimizer]:
        model = self.model
        return muon_and_adamw(model, [model.shape, model.stem, model.blocks], lr)

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        splice = self._strong and model.training
        return spelling_loss(model, spliced(model, batch, _SPLICED) if splice else batch)

    def _can_learn(self, clip: Clip) -> bool:
        return set(clip.phrase) <= set(self.model.alphabet) and fits(clip.phrase, len(clip.frames))

    @property
    def _strong(self) -> bool:
        """The model that is large enough to read a body is large enough to learn clips by heart."""
        return self.model.architecture.body

    def _varied(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return augment(clip, rng, self._strong)

    def _collate(self, clips: Sequence[Clip]) -> Batch:
        return collate(clips, self.model.alphabet, self.model.architecture.columns, self.device)

    def _read(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]:
        batch = self._collate([Clip(clip.frames, body=clip.body) for clip in clips])
        log_probs = model(batch.columns, batch.steps).log_probs.cpu().numpy()
        texts = []
        for clip, own, steps in zip(clips, log_probs, batch.steps.tolist(), strict=True):
            spikes = search(own[:steps], self.model.alphabet) if detected(clip.frames).any() else []
            texts.append(" ".join("".join(spike.char for spike in spikes).split()))
        return texts
