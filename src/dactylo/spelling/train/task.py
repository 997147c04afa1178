"""The training task that all fingerspelling families share: batching and validation."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Generic

import numpy as np
import torch
from torch import Tensor, nn

from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.augment import augment
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.splits import TrainingData
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.models.base import Architecture, Preset, SpellingRegularization
from dactylo.spelling.models.model import ModelT, SpellingModel, build_model
from dactylo.training.config import TrainingConfig
from dactylo.training.devices import CPU, batch_device, padded_size, scoring_batch_size, to_device
from dactylo.training.distributed import ProcessGroup, prefetch
from dactylo.training.run import Identity
from dactylo.training.task import Loss, Task

_BATCHES_PER_POOL = 16
"""This many batches are loaded together and bucketed by length, to reduce padding."""
_TRAINING_METRIC_CLIPS = 128
"""The number of training clips that are scored after each epoch."""
_PAD_MULTIPLE = 16
"""Frames. With few distinct shapes, the backend can reuse its kernels and buffers."""


def pad_clips(clips: Sequence[Clip], names: tuple[str, ...], device: torch.device = CPU) -> Tensor:
    """Stack clips as `[batch, frames, columns]`, padded with NaN to suit `device`."""
    longest = max(len(clip.frames) for clip in clips)
    # One frame short of the multiple, or `num_steps` would add a step for it.
    length = padded_size(longest // _PAD_MULTIPLE + 1, device) * _PAD_MULTIPLE - 1
    columns = np.full((len(clips), length, len(names)), np.nan, np.float32)
    for row, clip in zip(columns, clips, strict=True):
        row[: len(clip.frames)] = clip.columns(names)
    return torch.from_numpy(columns)


class SpellingTask(Task, Generic[ModelT]):
    """A family subclasses this with its optimizers, loss, `collate` and `transcribe`."""

    model: ModelT
    regularization: SpellingRegularization

    def __init__(
        self,
        model: ModelT,
        data: TrainingData,
        preset: Preset,
        config: TrainingConfig,
        identity: Identity,
        processes: ProcessGroup = Task.processes,
    ) -> None:
        self.model, self.preset, self.processes = model, preset, processes
        self.identity, self.regularization = identity, preset.regularization
        self.steps_per_epoch = math.ceil(data.size / config.batch_size)
        # With a handful of held-out takes, the best epoch would be luck and its score inflated.
        self.keep_last_epoch = data.personal
        self._data, self._config = data, config
        self._upcoming_pools: Iterator[Any] = iter([])
        self._loaded_pool: tuple[int, int] | None = None  # as (epoch, pool)
        self._batches: list[Any] = []

    @classmethod
    def new_model(cls, architecture: Architecture, data: TrainingData) -> SpellingModel[Any]:
        """Build the untrained model that a run on `data` starts from."""
        return build_model(architecture, data.alphabet)

    @abstractmethod
    def collate(self, clips: Sequence[Clip]) -> Any:
        """Pad clips and their phrases into the batch that `loss` takes."""

    @abstractmethod
    def transcribe(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]:
        """Decode a batch of clips, as the family's `Decoder` will after the export."""

    def batch(self, epoch: int, step: int) -> Any:
        pool = step // _BATCHES_PER_POOL
        if self._loaded_pool != (epoch, pool):
            if self._loaded_pool != (epoch, pool - 1):  # a new epoch, or a resumed one
                remaining = range(pool, math.ceil(self.steps_per_epoch / _BATCHES_PER_POOL))
                self._upcoming_pools = prefetch(
                    partial(self._load_pool, epoch), remaining, self.device
                )
            self._loaded_pool, loaded = (epoch, pool), next(self._upcoming_pools)
            batches = self._bucket(loaded, epoch, pool) if self.processes.count > 1 else loaded
            self._batches = self.augment_pool(batches, epoch, pool)
        return self._batches[step % _BATCHES_PER_POOL]

    def augment_pool(self, batches: list[Any], epoch: int, pool: int) -> list[Any]:
        """Change a pool's batches in ways that need the model, which no worker has."""
        return batches

    def validate(self, model: nn.Module) -> dict[str, float]:
        local_losses = []
        for clips in self._in_batches(filter(self._can_learn, self._validation_shard())):
            batch = to_device(self.collate(clips), batch_device(self.device))
            local_losses.append(torch.stack(self.loss(model, batch)).cpu())
        losses = self.processes.gather(local_losses)
        loss = {"loss": Loss(*torch.stack(losses).sum(0)).mean().item()} if losses else {}
        return self._metrics(model, self._validation_shard()) | loss

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        return self._metrics(
            model,
            sorted(self._training_sample(_TRAINING_METRIC_CLIPS), key=lambda c: len(c.frames)),
        )

    def _metrics(self, model: nn.Module, shard: Iterable[Clip]) -> dict[str, float]:
        """Score every process's clips, with the decoding that `transcribe` will use."""
        predictions = self.processes.gather(
            score_prediction(normalize_phrase(clip.phrase), text)
            for clips in self._in_batches(shard)
            for clip, text in zip(clips, self.transcribe(model, clips), strict=True)
        )
        if not any(each.phrase for each in predictions):  # a score needs characters
            return {}
        result = compute_metrics(predictions)
        return {"score": result.score, "exact": result.exact}

    def _validation_shard(self) -> Iterator[Clip]:
        return self._data.shortest_first(self.processes.shard(self._data.valid))

    def _training_sample(self, count: int) -> Iterator[Clip]:
        """Load this process's shard of `count` training clips, which are the same each time."""
        chosen = self.processes.shard(np.random.default_rng(0).permutation(self._data.size)[:count])
        return (self._data.draw(index, np.random.default_rng(index)) for index in chosen)

    def _can_learn(self, clip: Clip) -> bool:
        """Return whether the loss is defined for a clip."""
        reason = self.model.architecture.why_unlearnable(clip.phrase, len(clip.frames))
        return self.model.alphabet.covers(clip.phrase) and not reason

    def _augment(self, clip: Clip, rng: np.random.Generator) -> Clip:
        strength = self.regularization.augmentation
        return clip if strength == "none" else augment(clip, rng, strong=strength == "strong")

    def _in_batches(self, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
        clips, size = iter(clips), scoring_batch_size(self._config.batch_size, self.device)
        while batch := list(islice(clips, size)):
            yield batch

    def _load_pool(self, epoch: int, pool: int) -> list[Any] | dict[int, Clip]:
        """Load and augment a pool's clips, each with its own seed, and return their batches.

        A worker cannot reach a run's other processes, so with several it returns clips by index.
        """
        seed, size = self._config.seed, _BATCHES_PER_POOL * self._config.batch_size
        order = np.random.default_rng([seed, epoch]).permutation(self._data.size)
        clips = {}
        for index in self.processes.shard(order[pool * size :][:size].tolist()):
            rng = np.random.default_rng([seed, epoch, 1, index])
            clips[index] = self._augment(self._data.draw(index, rng), rng)
        return clips if self.processes.count > 1 else self._bucket(clips, epoch, pool)

    def _bucket(self, shard: dict[int, Clip], epoch: int, pool: int) -> list[Any]:
        """Cut a pool into shuffled batches of similar length, and collate this process's clips.

        A length is known only after augmentation. The processes exchange lengths, so that together
        they form the batches that a single process would.
        """
        size = self._config.batch_size
        lengths = self.processes.gather((index, len(clip.frames)) for index, clip in shard.items())
        order = [index for index, _ in sorted(lengths, key=lambda pair: pair[1])]
        rng = np.random.default_rng([self._config.seed, epoch, 2, pool])
        starts = rng.permutation(range(0, len(order), size))
        batches = (order[start : start + size] for start in starts)
        own = ([shard[index] for index in batch if index in shard] for batch in batches)
        return [self.collate(clips) if clips else None for clips in own]
