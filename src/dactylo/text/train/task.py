"""Text classification as a task for the trainer."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer
from torch.utils.checkpoint import checkpoint

from dactylo.errors import logger, pluralize
from dactylo.progress import progress
from dactylo.text.calibration import Matrix
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import TrainingData
from dactylo.text.data.windows import (
    Ids,
    Windower,
    Windows,
    batch_by_length,
    pad_windows,
    run_in_batches,
)
from dactylo.text.evaluation import headline_metrics
from dactylo.text.models.model import Backbone, Regularization, TextModel, pool_windows
from dactylo.text.train.fingerprint import Origin
from dactylo.text.train.linear_probe import fit_head
from dactylo.text.train.loss import log_loss, target_matrix
from dactylo.text.train.temperature_scaling import fit_calibration, score_logits
from dactylo.training.config import TrainingOptions
from dactylo.training.devices import call_on
from dactylo.training.distributed import ProcessGroup
from dactylo.training.optimizers import adamw
from dactylo.training.task import Loss, Task
from dactylo.training.xla import padded_size

_TOKENS_A_TEXT = 64
"""A batch of texts longer than this has fewer of them, so that memory stays flat."""
_READ_TOKENS = 1024
_PROBE_ROWS, _PROBE_TOKENS, _PROBE_SHARE = 10_000, 250_000, 0.1
"""The most that fitting the head may take, the last as a share of `--minutes`."""
_SAMPLE_TOKENS = 20_000
"""So much of the training data is scored after each epoch."""
_SMOOTHING = 0.1
_QUERY_RATE = 30
"""Attention over windows starts from nothing, and at a fine-tuning rate it would stay there."""


_FINE_TUNING, _FROM_NOTHING = Regularization(0.01, 0.5, 0), Regularization(0.3, 2, 0.1)


class Batch(NamedTuple):
    ids: Tensor
    mask: Tensor
    """Both `[windows, tokens]`."""
    member: Tensor
    """`[texts, windows]`: which windows are each text's."""
    truth: Tensor
    """`[texts, labels]`."""


class TextTask(Task):
    model: TextModel

    def __init__(
        self,
        model: TextModel,
        backbone: Backbone,
        data: TrainingData,
        windower: Windower,
        request: TrainingOptions,
        origin: Origin,
        processes: ProcessGroup = Task.processes,
    ) -> None:
        self.model, self.processes, self._origin = model, processes, origin
        self.fingerprint = f"{data.fingerprint} {origin.current}"
        self.train = windower([example.text for example in data.train])
        self.valid = windower([example.text for example in data.valid])
        if long := sum(len(text) > 1 for text in self.train):
            logger.info(f"Reading {pluralize(long, 'long text')} in overlapping windows.")
        self._pretrained, self._data, self._request = backbone.pretrained, data, request
        self._tokens, self._window = request.batch_size * _TOKENS_A_TEXT, windower.window
        self._sizes = np.array([text.size for text in self.train])
        self._cuts = list(
            batch_by_length(np.sort(self._sizes).tolist(), self._tokens, request.batch_size)
        )
        self._plan: tuple[int, list[np.ndarray]] = (-1, [])
        self.steps_per_epoch = len(self._cuts)
        usual = _FINE_TUNING if backbone.pretrained else _FROM_NOTHING
        self._regularization = backbone.regularization or usual
        self.ema_steps = int(self._regularization.ema_epochs * self.steps_per_epoch)

    def matches_fingerprint(self, stored: str) -> bool:
        return self._origin.matches_fingerprint(self._data.fingerprint, stored)

    def optimizers(self, lr: float) -> list[Optimizer]:
        query = self.model.query
        rest = [p for p in self.model.parameters() if p.requires_grad and p is not query]
        optimizer = adamw(rest, lr, self._regularization.weight_decay)
        optimizer.add_param_group({"params": [query], "lr": lr * _QUERY_RATE})
        return [optimizer]

    def prepare(self) -> None:
        """Fit the head of a pretrained backbone, on as many rows as a little time allows."""
        if not self._pretrained:
            return
        minutes, model = self._request.minutes, self.model.eval()
        deadline = time.monotonic() + (minutes * 60 * _PROBE_SHARE if minutes else np.inf)
        rows = np.random.default_rng(self._request.seed).permutation(len(self.train))
        rows = rows[: 1 + np.searchsorted(self._sizes[rows].cumsum(), _PROBE_TOKENS)]
        own = self.processes.shard(rows[:_PROBE_ROWS].tolist())
        done: list[tuple[int, Matrix]] = []

        def features(ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
            return call_on(self.device, model.features, ids, mask), torch.zeros(len(ids))

        with progress("Fitting the head") as advance:
            for start in range(0, len(own), 256):
                some = own[start:][:256]
                vectors = self._read(features, [self.train[at] for at in some])
                done += zip(some, vectors, strict=True)
                advance(start / len(own), "")
                if time.monotonic() > deadline:
                    break
        done = self.processes.gather(done)
        x = torch.from_numpy(np.stack([vector for _, vector in done]))
        truth = target_matrix(self._data.rule, [self._data.train[at] for at, _ in done])
        with torch.autocast("cpu", enabled=False):
            fit_head(model, self._data.rule, x, truth)
        logger.info(f"Fitted the head on {pluralize(len(x), 'row')}.")

    def batch(self, epoch: int, step: int) -> Batch | None:
        """Texts of like length, so that almost nothing is padding."""
        if self._plan[0] != epoch:
            rng = np.random.default_rng([self._request.seed, epoch])
            order = np.lexsort([rng.random(len(self._sizes)), self._sizes])
            self._plan = epoch, [order[self._cuts[at]] for at in rng.permutation(len(self._cuts))]
        if not (rows := self.processes.shard(self._plan[1][step])):
            return None
        texts = [self.train[row] for row in rows]
        tokens = self._padded_length(max(text.shape[1] for text in texts))
        ids, mask = pad_windows([window for text in texts for window in text], tokens)
        member = np.eye(len(rows), dtype=bool).repeat([len(text) for text in texts], axis=1)
        truth = target_matrix(self._data.rule, [self._data.train[row] for row in rows])
        return Batch(torch.tensor(ids), torch.tensor(mask), torch.tensor(member), truth)

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        ids, at_once = batch.ids, max(1, self._tokens // batch.ids.shape[1])
        if model.training and (hidden := self._regularization.word_dropout):
            ids = ids * F.dropout(torch.ones_like(ids, dtype=torch.float32), hidden).bool()
        if len(ids) <= at_once:
            logits, relevance = model(ids, batch.mask)
        else:  # one huge text: its parts are computed again for the backward pass, not kept
            parts = zip(*(torch.split(x, at_once) for x in (ids, batch.mask)), strict=True)
            outputs = [checkpoint(model, *part, use_reentrant=False) for part in parts]
            logits, relevance = (torch.cat(each) for each in zip(*outputs, strict=True))
        return self._loss(pool_windows(logits, relevance, batch.member), batch.truth)

    def validate(self, model: nn.Module) -> dict[str, float]:
        return self._metrics(model, self.valid, self._data.valid) if self.valid else {}

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        rows = np.random.default_rng([self._request.seed, 0, 1]).permutation(len(self.train))
        rows = rows[: 1 + np.searchsorted(self._sizes[rows].cumsum(), _SAMPLE_TOKENS)]
        texts, examples = [self.train[at] for at in rows], [self._data.train[at] for at in rows]
        return {"score": self._metrics(model, texts, examples)["score"]}

    def _metrics(
        self, model: nn.Module, texts: Sequence[Windows], examples: Sequence[Example]
    ) -> dict[str, float]:
        own, rule = self.processes.shard(texts), self._data.rule
        logits = np.concatenate(self.processes.gather([self._read(model, own)] if own else []))
        loss = self._loss(torch.from_numpy(logits), target_matrix(rule, examples)).mean()
        result = score_logits(fit_calibration(rule, logits, examples), logits, examples)
        return headline_metrics(result) | {"loss": loss.item()}

    def _loss(self, logits: Tensor, truth: Tensor) -> Loss:
        if not self._data.rule.multi_label:
            truth = truth.lerp(truth.mean(dim=1, keepdim=True), _SMOOTHING)
        return Loss.of((log_loss(self._data.rule, logits, truth), len(logits)))

    def _padded_length(self, tokens: int) -> int:
        return min(padded_size(tokens, self.device), self._window)

    def _read(
        self, network: Callable[[Tensor, Tensor], Sequence[Tensor]], texts: Sequence[Windows]
    ) -> Matrix:
        def forward(ids: Ids, mask: Ids) -> list[Matrix]:
            more = (0, self._padded_length(ids.shape[1]) - ids.shape[1])
            with torch.no_grad():
                outputs = network(*(F.pad(torch.tensor(x), more) for x in (ids, mask)))
            return [output.cpu().numpy() for output in outputs]

        return run_in_batches(texts, forward, _READ_TOKENS)
