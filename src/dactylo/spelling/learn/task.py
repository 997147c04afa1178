"""Fingerspelling as a task for the trainer."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.spelling.augment import augment
from dactylo.spelling.clip import Clip
from dactylo.spelling.landmarks import Floats, to_columns
from dactylo.spelling.learn.data import TrainingData
from dactylo.spelling.learn.loss import Batch, collate, spelling_loss
from dactylo.spelling.learn.model import CtcModel, SingleClip
from dactylo.spelling.network import Outputs
from dactylo.spelling.reading import Reader, text_of
from dactylo.spelling.score import compare, summarise
from dactylo.training.optimizers import muon_and_adamw
from dactylo.training.settings import Settings

_POOL = 16
"""So many batches are drawn together and sorted by length, so that little of each is padding."""


class SpellingTask:
    averaged_steps = 0

    def __init__(
        self, model: CtcModel, alphabet: str, data: TrainingData, settings: Settings, origin: str
    ) -> None:
        self.model = model
        self.fingerprint = f"{data.fingerprint} {origin}"
        self.steps_per_epoch = math.ceil(data.size / settings.batch_size)
        self._alphabet, self._data, self._settings = alphabet, data, settings
        self._pool: tuple[tuple[int, int], list[list[Clip]]] | None = None

    def prepare(self) -> None:
        """The whole model is trained from the first step."""

    def optimizers(self, lr: float) -> list[Optimizer]:
        model = self.model
        return muon_and_adamw(model, [model.shape, model.stem, model.blocks], lr)

    def batch(self, epoch: int, step: int) -> Batch:
        key = epoch, step // _POOL
        if self._pool is None or self._pool[0] != key:
            self._pool = key, self._draw_pool(*key)
        return collate(self._pool[1][step % _POOL], self._alphabet)

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return spelling_loss(model, batch)

    def validate(self, model: nn.Module) -> dict[str, float]:
        """Reads each clip the way that `transcribe` will."""
        clips = self._data.valid
        if not clips:
            return {}
        device, single = next(model.parameters()).device, SingleClip(model)

        def network(frames: Floats) -> Outputs:
            landmarks = torch.tensor(to_columns(frames), dtype=torch.float32, device=device)
            return Outputs(*(output.cpu().numpy() for output in single(landmarks)))

        reader = Reader(network, self._alphabet)
        result = summarise([compare(c.phrase, text_of(reader.read(c.frames))) for c in clips])
        return {"score": result.score, "exact": result.exact}

    def _draw_pool(self, epoch: int, pool: int) -> list[list[Clip]]:
        seed, size = self._settings.seed, self._settings.batch_size
        order = np.random.default_rng([seed, epoch]).permutation(self._data.size)
        rng = np.random.default_rng([seed, epoch, 1 + pool])
        chosen = order[pool * _POOL * size :][: _POOL * size]
        clips = [augment(self._data.draw(index, rng), rng) for index in chosen]
        clips.sort(key=lambda clip: len(clip.frames))
        starts = rng.permutation(range(0, len(clips), size))
        return [clips[start : start + size] for start in starts]
