"""Fine-tuning a text model: `TextTask` for the trainer, its batches, and its default length.

A `padding_mask` is 1 at real tokens and 0 at padding.
"""

import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer
from torch.utils.checkpoint import checkpoint

from dactylo.errors import arg, logger, pluralize
from dactylo.text.data.examples import Example
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import WindowedTexts, Windower, Windows, batch_by_length, pad_windows
from dactylo.text.evaluation import headline_metrics
from dactylo.text.models.base import Backbone, Regularization
from dactylo.text.models.model import TextModel, pool_windows
from dactylo.text.train.features import embed, predict
from dactylo.text.train.head import (
    fit_calibration,
    fit_linear_probe,
    log_loss,
    score_logits,
    target_matrix,
)
from dactylo.training.config import TrainingConfig, TrainingOptions
from dactylo.training.devices import autocast, padded_size, training_dtype
from dactylo.training.distributed import ProcessGroup
from dactylo.training.optimizers import adamw
from dactylo.training.run import Identity
from dactylo.training.task import Loss, Task

_TOKENS_PER_TEXT = 64
"""A batch has at most `batch_size` times this many tokens, which bounds its memory."""
_TRAINING_SAMPLE_TOKENS = 20_000
"""The amount of training data that is scored after each epoch."""

# The limits on the linear probe, which stops at whichever comes first.
_PROBE_MAX_ROWS = 10_000
_PROBE_MAX_TOKENS = 250_000
_PROBE_MAX_TIME_SHARE = 0.1
"""As a share of the run's `minutes`."""

_QUERY_LR_MULTIPLIER = 30
"""`TextModel.query` starts at zero, and a fine-tuning learning rate would leave it there."""
_FINE_TUNING = Regularization(weight_decay=0.01, ema_epochs=0.5)
_FROM_SCRATCH = Regularization(weight_decay=0.3, ema_epochs=2, word_dropout=0.1)


def regularization_of(backbone: Backbone) -> Regularization:
    return backbone.regularization or (_FINE_TUNING if backbone.pretrained else _FROM_SCRATCH)


class Batch(NamedTuple):
    ids: Tensor
    """`[windows, tokens]`."""
    padding_mask: Tensor
    """`[windows, tokens]`: true at real tokens, and false at padding."""
    membership: Tensor
    """`[texts, windows]`: true where a window belongs to a text."""
    targets: Any
    """What the logits should predict: multi-hot labels `[texts, labels]`, or a subclass's own."""
    weights: Tensor
    """`[texts]`: the weight of each text's loss."""


class TextTask(Task):
    model: TextModel
    regularization: Regularization

    def __init__(
        self,
        model: TextModel,
        regularization: Regularization,
        data: TrainingData,
        windower: Windower,
        options: TrainingOptions,
        identity: Identity,
        processes: ProcessGroup = Task.processes,
        added: Sequence[Example] = (),
        probes: bool = False,
        samples: bool = False,
    ) -> None:
        """`added` are rows that the run made itself. `probes` starts from a linear probe.

        With `samples`, an epoch leaves out most of the easy rows of the commonest label.
        """
        self.examples = [*data.train, *added]
        self.model, self.processes, self.identity = model, processes, identity
        self.train = windower([example.text for example in self.examples])
        self.valid = windower([example.text for example in data.valid])
        if num_long := int((self.train.counts > 1).sum()):
            logger.info(f"Reading {pluralize(num_long, 'long text')} in overlapping windows.")
        self._needs_probe = probes
        self._data, self._options = data, options
        self._batch_tokens, self._window = options.batch_size * _TOKENS_PER_TEXT, windower.window
        rates = sampling_rates(self.train, self.examples) if samples else None
        if rates is not None:
            logger.info(
                f"One label is far more common than the rest, so an epoch has {rates.mean():.0%} "
                "of the rows: all the rare ones, and a new sample of the others."
            )
        self._batches = EpochBatches(
            self.train.sizes, self._batch_tokens, options.batch_size, options.seed, rates
        )
        self.steps_per_epoch = len(self._batches)
        self.regularization = regularization.overridden(options.overrides)

    def optimizers(self, lr: float) -> list[Optimizer]:
        query = self.model.query
        rest = [p for p in self.model.parameters() if p.requires_grad and p is not query]
        optimizer = adamw(rest, lr, self.regularization.weight_decay)
        optimizer.add_param_group({"params": [query], "lr": lr * _QUERY_LR_MULTIPLIER})
        return [optimizer]

    def prepare(self) -> None:
        """Start a pretrained backbone's head from a linear probe on a sample of the rows."""
        if not self._needs_probe:
            return
        minutes, model = self._options.minutes, self.model.eval()
        deadline = time.monotonic() + (minutes * 60 * _PROBE_MAX_TIME_SHARE if minutes else np.inf)
        rows = self._sample_rows(np.random.default_rng(self._options.seed), _PROBE_MAX_TOKENS)
        shard = self.processes.shard(rows[:_PROBE_MAX_ROWS].tolist())
        with torch.no_grad(), autocast(self.device, training_dtype(self.device)):
            features = embed(model, [self.train[row] for row in shard], self._window, deadline)
        done = self.processes.gather(zip(shard[: len(features)], features.numpy(), strict=True))
        x = torch.from_numpy(np.stack([vector for _, vector in done]))
        truth = target_matrix(self._data.rule, [self.examples[row] for row, _ in done])
        fit_linear_probe(model, self._data.rule, x, truth)
        logger.info(f"Fitted the head on {pluralize(len(x), 'row')}.")

    def batch(self, epoch: int, step: int) -> Batch | None:
        if not (rows := self.processes.shard(self._batches.rows(epoch, step))):
            return None
        texts = [self.train[row] for row in rows]
        longest = max(text.shape[1] for text in texts)
        tokens = min(padded_size(longest, self.device), self._window)
        ids, padding_mask = pad_windows([window for text in texts for window in text], tokens)
        membership = np.eye(len(rows), dtype=bool).repeat([len(text) for text in texts], axis=1)
        return Batch(
            torch.tensor(ids),
            torch.tensor(padding_mask),
            torch.tensor(membership),
            targets=self._targets(rows),
            weights=torch.tensor(self._batches.weights[rows], dtype=torch.float32),
        )

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        ids, max_windows = batch.ids, max(1, self._batch_tokens // batch.ids.shape[1])
        if model.training and (word_dropout := self.regularization.word_dropout):
            keep = F.dropout(torch.ones_like(ids, dtype=torch.float32), word_dropout).bool()
            ids = ids * keep  # id 0 is the unknown word
        if len(ids) <= max_windows:
            logits, relevance = model(ids, batch.padding_mask)
        else:  # one huge text: run it in parts with gradient checkpointing, to bound the memory
            parts = zip(
                *(torch.split(x, max_windows) for x in (ids, batch.padding_mask)), strict=True
            )
            outputs = [checkpoint(model, *part, use_reentrant=False) for part in parts]
            logits, relevance = (torch.cat(each) for each in zip(*outputs, strict=True))
        return self._training_loss(pool_windows(logits, relevance, batch.membership), batch)

    def validate(self, model: nn.Module) -> dict[str, float]:
        return self._metrics(model, self.valid, self._data.valid) if self.valid else {}

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        rng = np.random.default_rng([self._options.seed, 0, 1])  # the same sample at every epoch
        rows = self._sample_rows(rng, _TRAINING_SAMPLE_TOKENS)
        texts = [self.train[row] for row in rows]
        examples = [self.examples[row] for row in rows]
        return {"score": self._metrics(model, texts, examples)["score"]}

    def _sample_rows(self, rng: np.random.Generator, tokens: int) -> np.ndarray:
        """Draw random training rows until they add up to `tokens`."""
        rows = rng.permutation(len(self.train))
        return rows[: 1 + np.searchsorted(self.train.sizes[rows].cumsum(), tokens)]

    def _metrics(
        self, model: nn.Module, texts: Sequence[Windows], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Calibrate on these examples, and return the metrics on them and the loss."""
        shard, rule = self.processes.shard(texts), self._data.rule
        pads = self.model.encoder.heeds_padding_mask
        logits = np.concatenate(
            self.processes.gather(
                [predict(model, shard, self.device, self._window, pads, self._batch_tokens)]
                if shard
                else []
            )
        )
        loss = self._loss(torch.from_numpy(logits), target_matrix(rule, examples)).mean()
        result = score_logits(fit_calibration(rule, logits, examples), logits, examples)
        return headline_metrics(result) | {"loss": loss.item()}

    def _targets(self, rows: Sequence[int]) -> Any:
        return target_matrix(self._data.rule, [self.examples[row] for row in rows])

    def _training_loss(self, outputs: Tensor, batch: Batch) -> Loss:
        return self._loss(outputs, batch.targets, batch.weights)

    def _loss(self, logits: Tensor, truth: Tensor, weights: Tensor | None = None) -> Loss:
        if not self._data.rule.multi_label:
            truth = truth.lerp(truth.mean(dim=1, keepdim=True), self.regularization.label_smoothing)
        return Loss.of((log_loss(self._data.rule, logits, truth, weights), len(logits)))


class EpochBatches:
    """Deals rows into batches of similar length, so that a batch has almost no padding.

    `sizes` holds each row's tokens. With `rates`, each row's chance of being in an epoch, every
    epoch is another sample. All epochs have the same number of batches.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        max_tokens: int,
        max_rows: int,
        seed: int,
        rates: np.ndarray | None = None,
    ) -> None:
        self._sizes, self._seed, self._rates = sizes, seed, rates
        longest = self._sample(sizes.argsort(), offset=1)  # no other offset draws longer rows
        self._slices = list(batch_by_length(sizes[longest].tolist(), max_tokens, max_rows))
        self._epoch = -1
        self._batches: list[np.ndarray] = []
        self.weights = np.ones(len(sizes)) if rates is None else rates.mean() / rates
        """The weight of each row's loss, which makes up for its rate. An epoch's mean is 1."""

    def __len__(self) -> int:
        return len(self._slices)

    def rows(self, epoch: int, step: int) -> list[int]:
        if self._epoch != epoch:
            rng = np.random.default_rng([self._seed, epoch])
            # Sort by size with ties in random order, cut into batches, and shuffle the batches.
            order = np.lexsort([rng.random(len(self._sizes)), self._sizes])
            shuffled = rng.permutation(len(self))
            order = self._sample(order, offset=1 - rng.random())
            self._epoch, self._batches = epoch, [order[self._slices[index]] for index in shuffled]
        return list(self._batches[step].tolist())

    def _sample(self, rows: np.ndarray, offset: float) -> np.ndarray:
        """Draw from `rows` in their order, by systematic sampling. `offset` is in (0, 1]."""
        if self._rates is None:
            return rows
        totals, count = self._rates[rows].cumsum(), math.ceil(self._rates.sum())
        drawn: np.ndarray = rows[
            (totals / totals[-1]).searchsorted((np.arange(count) + offset) / count)
        ]
        return drawn


_MIN_ROWS = 2000
"""A smaller table is quick to train on as it is."""
_MIN_MAJORITY_SHARE = 0.8
_MIN_RATE = 0.1
"""A row that only looks easy is still seen now and then, with a weight that does no harm."""
_FOLDS = 10
_DIFFICULTY_BINS = 20


def is_imbalanced(examples: Sequence[Example]) -> bool:
    """Return whether sampling would save much of the time of training on these rows."""
    share = float(_is_majority(examples).mean()) if len(examples) >= _MIN_ROWS else 0
    return _MIN_MAJORITY_SHARE <= share < 1


def sampling_rates(texts: WindowedTexts, examples: Sequence[Example]) -> NDArray[np.float64]:
    """Return each row's chance of being in an epoch, `[rows]`.

    An epoch of imbalanced data has every rare row, and a sample of the others that favours the hard
    ones. A row's loss is divided by its chance, so the expected loss and the calibration stay.

    The noise of the gradient is least if that chance is proportional to the gradient's size. For a
    row of the majority, that is about the square root of the odds that its like are not.
    """
    is_rare = ~_is_majority(examples)
    ranks = _naive_bayes_scores(texts, is_rare).argsort(kind="stable").argsort()
    bins = ranks * _DIFFICULTY_BINS // len(ranks)
    odds = np.bincount(bins, is_rare) / np.bincount(bins, ~is_rare).clip(min=1)
    return np.where(is_rare, 1, np.sqrt(odds[bins]).clip(_MIN_RATE, 1))


def _is_majority(examples: Sequence[Example]) -> NDArray[np.bool_]:
    """Mark the rows that have the commonest label, or in a multi-label task the commonest set."""
    [(commonest, _)] = Counter(example.labels for example in examples).most_common(1)
    return np.array([example.labels == commonest for example in examples])


def _naive_bayes_scores(texts: WindowedTexts, is_rare: NDArray[np.bool_]) -> np.ndarray:
    """Score how much each text's tokens resemble those of the rare rows, out of fold, `[rows]`.

    This takes a second, where scoring each row with the backbone would take a third of an epoch.
    """
    ids, sizes = texts.ids, texts.sizes
    folds = (np.arange(len(texts)) % _FOLDS).astype(np.int8).repeat(sizes)
    counts = np.zeros((2, _FOLDS, ids.max() + 1), np.float32)
    np.add.at(counts, (is_rare.astype(np.int8).repeat(sizes), folds, ids), 1)
    others = counts.sum(axis=1, keepdims=True) - counts + 1  # with Laplace smoothing
    common, rare = np.log(others / others.sum(axis=2, keepdims=True))
    scores: np.ndarray = np.add.reduceat((rare - common)[folds, ids], sizes.cumsum() - sizes)
    return scores


_LONG_RUN_STEPS = 5000
_LONG_RUN_MINUTES = 30
"""The default time limit of a run that would take more than `_LONG_RUN_STEPS`."""


def with_default_budget(
    options: TrainingOptions, epochs: int, steps_per_epoch: int, lr: float
) -> TrainingConfig:
    """Fill in the default epochs and learning rate, and a time limit for a large table."""
    minutes = _LONG_RUN_MINUTES if epochs * steps_per_epoch > _LONG_RUN_STEPS else None
    if not (options.epochs or options.minutes):
        limit = f", or {minutes} minutes if that is sooner" if minutes else ""
        logger.info(
            f"Training for {epochs} epochs{limit}. "
            f"{arg('epochs')} and {arg('minutes')} change that."
        )
    return options.with_defaults(epochs=epochs, minutes=minutes, lr=lr)
