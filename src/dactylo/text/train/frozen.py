"""The stage of a run that fits the head on the frozen backbone, for few labels or new ones."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dactylo.errors import logger, pluralize
from dactylo.text.calibration import DecisionRule
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import sample_by_label, stratified_folds
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower, Windows
from dactylo.text.models.centroids import Centroids
from dactylo.text.models.model import TextModel
from dactylo.text.train.features import embed
from dactylo.text.train.few_shot import NAME_WEIGHT, Fit, HeadLearner, Help, OutOfFold
from dactylo.text.train.logistic import Head, Rows, few_row_standardization
from dactylo.text.train.loss import target_matrix
from dactylo.text.train.plan import max_frozen_rows
from dactylo.text.train.replay import make_replay

_MAX_UNLABELLED_TOKENS = 400_000
_MAX_CHOOSING_ROWS = 2000
"""The validation rows that decide whether names and unlabelled texts are used."""
_ZERO_SHOT_SCALE = 20
"""The inverse of the temperature with which sentence encoders are trained."""


@dataclass(frozen=True)
class FrozenResult:
    """What the stage found, besides the head that it left in the model."""

    centroids: Centroids
    loss: float
    pseudo_labelled: list[Example]
    examples: list[Example]
    """The rows of `out_of_fold`: those that were cross-validated, or the validation rows."""
    out_of_fold: OutOfFold | None
    record: dict[str, Any]
    """What the manifest stores about the stage."""


def fit_frozen(
    model: TextModel,
    windower: Windower,
    data: TrainingData,
    old: DecisionRule | None,
    seed: int,
    seconds: float,
) -> FrozenResult:
    """Give `model` a head for the labels of `data`, and leave its encoder as it is.

    `old` has the labels that a trained model knows so far. Unlabelled texts are encoded for at
    most `seconds`.
    """
    train = _sample(data.train, len(data.rule.labels), seed)
    valid = data.valid[:: 1 + len(data.valid) // _MAX_CHOOSING_ROWS]
    examples = [*train, *valid]
    learner = _encode(model, windower, data, examples, old, seed, seconds)
    training = range(len(train))
    folds = (
        [list(range(len(train), len(train) + len(valid)))]
        if valid
        else stratified_folds(train, seed)
    )
    using, out_of_fold = learner.choose_help(training, folds)
    fit = learner.fit(training, using)
    model.set_head(*fit.head)

    num_unlabelled = len(learner.unlabelled)
    _log_help(learner, using, len(data.unlabelled))
    record = {"names": using.names, "unlabelled": num_unlabelled * using.unlabelled}
    if folds and not valid:
        record["folds"] = len(folds)
        logger.info(f"Cross-validated the head on {pluralize(sum(map(len, folds)), 'row')}.")
    held_out = [examples[row] for fold in folds for row in fold]
    return FrozenResult(
        fit.centroids, fit.loss, _pseudo_labelled(data, fit), held_out, out_of_fold, record
    )


def _sample(examples: list[Example], num_labels: int, seed: int) -> list[Example]:
    """Return all the rows if a head can be fitted to them quickly, or else some of each label."""
    most = max_frozen_rows(num_labels)
    if len(examples) <= most:
        return examples
    rounds = sample_by_label(examples, max(1, most // num_labels), seed)
    sample = [examples[row] for rows in rounds for row in rows]
    logger.info(f"Fitting the head to {len(sample):,} of {len(examples):,} rows.")
    return sample


def _encode(
    model: TextModel,
    windower: Windower,
    data: TrainingData,
    examples: list[Example],
    old: DecisionRule | None,
    seed: int,
    seconds: float,
) -> HeadLearner:
    """Encode the texts, and standardize an untrained model's features."""
    rule, label_texts, window = data.rule, data.label_texts, windower.window
    named = [i for i in range(len(old.labels) if old else 0, len(rule.labels)) if label_texts[i]]
    labelled = embed(model, windower([example.text for example in examples]), window)
    names = embed(model, windower([label_texts[index] for index in named]), window)
    unlabelled = embed(
        model, _unlabelled_windows(windower, data), window, time.monotonic() + seconds
    )

    zero_shot = replay = None
    if old:
        new_features = torch.cat([labelled, names, unlabelled])
        replay = make_replay(model, old, len(rule.labels), new_features, seed)
    else:
        centre, spread = few_row_standardization(torch.cat([labelled, names]))
        model.load_state_dict({"centre": centre, "spread": spread}, strict=False)
        if not data.train:  # the cosine to each name, as a head on standardized features
            zero_shot = Head(_ZERO_SHOT_SCALE * names * spread, _ZERO_SHOT_SCALE * names @ centre)
        labelled, names, unlabelled = ((x - centre) / spread for x in (labelled, names, unlabelled))
    return HeadLearner(
        rule,
        Rows.of(labelled, target_matrix(rule, examples)),
        Rows.of(names, torch.eye(len(rule.labels))[named], NAME_WEIGHT),
        unlabelled,
        model.origin.cpu(),
        zero_shot,
        replay,
    )


def _unlabelled_windows(windower: Windower, data: TrainingData) -> list[Windows]:
    texts = windower(data.unlabelled[: max_frozen_rows(len(data.rule.labels))])
    tokens = np.cumsum([text.size for text in texts])
    return texts[: 1 + np.searchsorted(tokens, _MAX_UNLABELLED_TOKENS)]


def _pseudo_labelled(data: TrainingData, fit: Fit) -> list[Example]:
    best = [] if fit.pseudo_labels is None else fit.pseudo_labels.argmax(dim=1).tolist()
    texts = data.unlabelled[: len(best)]
    return [Example(text, (data.rule.labels[i],)) for text, i in zip(texts, best, strict=True)]


def _log_help(learner: HeadLearner, using: Help, all_unlabelled: int) -> None:
    encoded = len(learner.unlabelled)
    share = f"{encoded:,} of " if encoded < all_unlabelled else ""
    sources = [
        ("the labels' names", len(learner.names.features), using.names),
        (share + pluralize(all_unlabelled, "unlabelled text"), encoded, using.unlabelled),
    ]
    if used := [name for name, _, is_used in sources if is_used]:
        logger.info(f"Learning from {' and '.join(used)}.")
    if harmful := [name for name, count, is_used in sources if count and not is_used]:
        logger.info(f"Left out {' and '.join(harmful)}: held-out rows scored worse with them.")
