"""What every fingerspelling model shares as a task for the trainer: batches and validation."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Generic

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from dactylo.spelling.data.augment import augment
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.splits import TrainingData
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.models.base import Architecture, Preset
from dactylo.spelling.models.model import ModelT, SpellingModel, build_model
from dactylo.training.config import TrainingConfig
from dactylo.training.devices import CPU, batch_device
from dactylo.training.distributed import ProcessGroup
from dactylo.training.prefetch import prefetch
from dactylo.training.schedule import WARMUP_GROWTH
from dactylo.training.task import Loss, Task
from dactylo.training.xla import padded_size

_POOL = 16
"""So many batches are drawn together and sorted by length, so that little of each is padding."""
_SCORED = 128
"""So many training clips are scored after each epoch."""


def pad_clips(clips: Sequence[Clip], names: tuple[str, ...], device: torch.device = CPU) -> Tensor:
    """`[batch, frames, columns]`, padded with NaN to a length that suits `device`."""
    # Few distinct shapes let the backend reuse its kernels and buffers.
    longest = padded_size(max(len(clip.frames) for clip in clips) // 16 + 1, device) * 16 - 1
    columns = np.full((len(clips), longest, len(names)), np.nan, np.float32)
    for row, clip in zip(columns, clips, strict=True):
        row[: len(clip.frames)] = clip.columns(names)
    return torch.from_numpy(columns)


class SpellingTask(Task, Generic[ModelT]):
    """A family subclasses this with its optimizers, loss, `collate` and `transcribe`."""

    model: ModelT

    def __init__(
        self,
        model: ModelT,
        data: TrainingData,
        preset: Preset,
        settings: TrainingConfig,
        origin: str,
        processes: ProcessGroup = Task.processes,
    ) -> None:
        """`origin` identifies the weights that training starts from."""
        self.model, self.preset, self.processes = model, preset, processes
        self.fingerprint = f"{data.fingerprint} {origin}"
        if preset.warm_up:
            self.fingerprint += f" {WARMUP_GROWTH[preset.warm_up]}"
        self.steps_per_epoch = math.ceil(data.size / settings.batch_size)
        # A handful of held-out takes would choose by chance, and then flatter their choice.
        self.keep_last_epoch = data.personal
        self._data, self._settings = data, settings
        self._coming: Iterator[dict[int, Clip]] = iter([])
        self._held: tuple[int, int] | None = None
        self._batches: list[list[Clip]] = []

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
        pool = step // _POOL
        if self._held != (epoch, pool):
            if self._held != (epoch, pool - 1):
                rest = range(pool, math.ceil(self.steps_per_epoch / _POOL))
                self._coming = prefetch(partial(self._load_share, epoch), rest, self.device)
            self._held, self._batches = (epoch, pool), self._bucket(next(self._coming), epoch, pool)
        clips = self._batches[step % _POOL]
        return self.collate(clips) if clips else None

    def validate(self, model: nn.Module) -> dict[str, float]:
        own = []
        for clips in self._in_batches(filter(self._can_learn, self._valid_share())):
            batch = send_to_device(self.collate(clips), batch_device(self.device))
            own.append(torch.stack(self.loss(model, batch)).cpu())
        losses = self.processes.gather(own)
        loss = {"loss": Loss(*torch.stack(losses).sum(0)).mean().item()} if losses else {}
        return self._metrics(model, self._valid_share()) | loss

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        return self._metrics(model, sorted(self._sample(_SCORED), key=lambda c: len(c.frames)))

    def _metrics(self, model: nn.Module, own: Iterable[Clip]) -> dict[str, float]:
        """Score every process's clips, with the decoding that `transcribe` will use."""
        predictions = self.processes.gather(
            score_prediction(clip.phrase, text)
            for clips in self._in_batches(own)
            for clip, text in zip(clips, self.transcribe(model, clips), strict=True)
        )
        if not predictions:
            return {}
        result = compute_metrics(predictions)
        return {"score": result.score, "exact": result.exact}

    def _valid_share(self) -> Iterator[Clip]:
        return self._data.shortest_first(self.processes.shard(self._data.valid))

    def _sample(self, count: int) -> Iterator[Clip]:
        """This process's share of `count` training clips, which are the same each time."""
        chosen = self.processes.shard(np.random.default_rng(0).permutation(self._data.size)[:count])
        return (self._data.draw(index, np.random.default_rng(index)) for index in chosen)

    def _can_learn(self, clip: Clip) -> bool:
        """Return whether the loss is defined for a clip."""
        reason = self.model.architecture.why_unlearnable(clip.phrase, len(clip.frames))
        return self.model.alphabet.covers(clip.phrase) and not reason

    def _augment(self, clip: Clip, rng: np.random.Generator) -> Clip:
        strength = self.preset.augmentation
        return clip if strength == "none" else augment(clip, rng, strong=strength == "strong")

    def _in_batches(self, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
        clips = iter(clips)
        while batch := list(islice(clips, self._settings.batch_size)):
            yield batch

    def _load_share(self, epoch: int, pool: int) -> dict[int, Clip]:
        """This process's clips of a pool, augmented, by index. Each clip has its own seed."""
        seed, size = self._settings.seed, _POOL * self._settings.batch_size
        order = np.random.default_rng([seed, epoch]).permutation(self._data.size)
        clips = {}
        for index in self.processes.shard(order[pool * size :][:size].tolist()):
            rng = np.random.default_rng([seed, epoch, 1, index])
            clips[index] = self._augment(self._data.draw(index, rng), rng)
        return clips

    def _bucket(self, own: dict[int, Clip], epoch: int, pool: int) -> list[list[Clip]]:
        """Cut a pool into shuffled batches of like length, and keep this process's clips of each.

        A length is known only once its clip is made. The processes exchange them, so that their
        batches are those of one process.
        """
        size = self._settings.batch_size
        lengths = self.processes.gather((index, len(clip.frames)) for index, clip in own.items())
        order = [index for index, _ in sorted(lengths, key=lambda pair: pair[1])]
        rng = np.random.default_rng([self._settings.seed, epoch, 2, pool])
        starts = rng.permutation(range(0, len(order), size))
        return [[own[index] for index in order[at : at + size] if index in own] for at in starts]
