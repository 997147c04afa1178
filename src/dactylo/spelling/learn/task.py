"""What every fingerspelling model shares as a task for the trainer: batches and validation."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from dactylo.spelling.clip import Clip
from dactylo.spelling.learn.data import TrainingData
from dactylo.spelling.score import compare, summarise
from dactylo.training.ahead import made_ahead
from dactylo.training.devices import fixed_size
from dactylo.training.settings import Settings
from dactylo.training.task import Task

_POOL = 16
"""So many batches are drawn together and sorted by length, so that little of each is padding."""
_SCORED = 128
"""So many training clips are scored after each epoch."""

Model = TypeVar("Model", bound=nn.Module)
Pool = list[list[Clip]]


def padded(clips: Sequence[Clip], names: tuple[str, ...]) -> Tensor:
    """`[batch, frames, columns]`, padded with NaN."""
    # Few distinct shapes let the backend reuse its kernels and buffers.
    longest = fixed_size(max(len(clip.frames) for clip in clips) // 16 + 1) * 16 - 1
    columns = np.full((len(clips), longest, len(names)), np.nan, np.float32)
    for row, clip in zip(columns, clips, strict=True):
        row[: len(clip.frames)] = clip.columns(names)
    return torch.from_numpy(columns)


class SpellingTask(Task, Generic[Model]):
    model: Model

    def __init__(self, model: Model, data: TrainingData, settings: Settings, origin: str) -> None:
        self.model = model
        self.fingerprint = f"{data.fingerprint} {origin}"
        self.steps_per_epoch = math.ceil(data.size / settings.batch_size)
        # A handful of held-out takes would choose by chance, and then flatter their choice.
        self.keeps_last = data.personal
        self._data, self._settings = data, settings
        self._coming: Iterator[Pool] = iter([])
        self._held: tuple[int, int] | None = None
        self._pool: Pool = []

    def batch(self, epoch: int, step: int) -> Any:
        pool = step // _POOL
        if self._held != (epoch, pool):
            if self._held != (epoch, pool - 1):
                rest = range(pool, math.ceil(self.steps_per_epoch / _POOL))
                self._coming = made_ahead(partial(self._draw_pool, epoch), rest)
            self._held, self._pool = (epoch, pool), next(self._coming)
        return self._collate(self._pool[step % _POOL])

    def validate(self, model: nn.Module) -> dict[str, float]:
        figures, losses, sizes = self._figures(model, self._data.valid()), [], []
        for clips in self._in_batches(filter(self._can_learn, self._data.valid())):
            batch = send_to_device(self._collate(clips), self._device)
            losses.append(self.loss(model, batch).item())
            sizes.append(sum(len(clip.phrase) for clip in clips))
        return figures | ({"loss": fmean(losses, sizes)} if losses else {})

    def training_figures(self, model: nn.Module) -> dict[str, float]:
        clips = sorted(self._sample(_SCORED), key=lambda clip: len(clip.frames))
        return self._figures(model, iter(clips))

    def _figures(self, model: nn.Module, some: Iterator[Clip]) -> dict[str, float]:
        """Reads the clips with the decoding that `transcribe` will use."""
        predictions = [
            compare(clip.phrase, text)
            for clips in self._in_batches(some)
            for clip, text in zip(clips, self._read(model, clips), strict=True)
        ]
        if not predictions:
            return {}
        result = summarise(predictions)
        return {"score": result.score, "exact": result.exact}

    def _sample(self, count: int) -> Iterator[Clip]:
        """Training clips, the same each time."""
        rng = np.random.default_rng(0)
        return (self._data.draw(index, rng) for index in rng.permutation(self._data.size)[:count])

    @abstractmethod
    def _can_learn(self, clip: Clip) -> bool:
        """Whether the loss is defined for it."""

    @abstractmethod
    def _collate(self, clips: Sequence[Clip]) -> Any: ...

    @abstractmethod
    def _read(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]: ...

    def _varied(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return clip

    @property
    def _device(self) -> torch.device:
        return next(self.model.parameters()).device

    def _in_batches(self, clips: Iterator[Clip]) -> Iterator[list[Clip]]:
        while batch := list(islice(clips, self._settings.batch_size)):
            yield batch

    def _draw_pool(self, epoch: int, pool: int) -> Pool:
        seed, size = self._settings.seed, self._settings.batch_size
        order = np.random.default_rng([seed, epoch]).permutation(self._data.size)
        rng = np.random.default_rng([seed, epoch, 1 + pool])
        chosen = order[pool * _POOL * size :][: _POOL * size]
        clips = [self._varied(self._data.draw(index, rng), rng) for index in chosen]
        clips.sort(key=lambda clip: len(clip.frames))
        starts = rng.permutation(range(0, len(clips), size))
        return [clips[start : start + size] for start in starts]
