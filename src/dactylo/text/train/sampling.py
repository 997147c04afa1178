"""Importance sampling for imbalanced data, where most rows are easy cases of one label.

An epoch has every row of the rarer labels, and a sample of the others that favours the hard ones.
Each row's loss is weighted by the inverse of its chance, so the expected loss stays that of the
whole table, and the scores stay calibrated.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dactylo.text.data.examples import Example
from dactylo.text.data.windows import WindowedTexts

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
