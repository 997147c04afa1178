"""Ranking the rows: labels by how little they are believed, and unlabelled texts by their use."""

import heapq
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dactylo.text.calibration import DecisionRule, Matrix

T = TypeVar("T")

_ASSUMED_ERROR_RATE = 0.1
"""The share of labels that are wrong, before anything else is known."""
_CANDIDATES_PER_ROW = 5
_MAX_CANDIDATES = 10_000


class Suspects(NamedTuple):
    """The indices of the rows whose labels a head disagrees with, the least believed first."""

    probable: list[int]
    """More likely wrong than right."""
    possible: list[int]


def find_suspects(rule: DecisionRule, scores: Matrix, truth: NDArray[np.bool_]) -> Suspects:
    """Rank rows by their labels' out-of-fold `scores`. `truth` is `[rows, labels]` as well."""
    if rule.multi_label:
        belief, alternatives = np.where(truth, scores, 1 - scores).min(axis=1), len(rule.labels)
        disagrees = belief < 0.5
    else:
        belief, alternatives = scores[truth], len(rule.labels) - 1
        disagrees = belief < scores.max(axis=1)
    # Bayes' rule, if an error is as likely to be any one of the alternatives as any other.
    error_rate = _ASSUMED_ERROR_RATE
    is_probable = (1 - belief) * error_rate / alternatives > belief * (1 - error_rate)
    order = np.argsort(belief, kind="stable")
    order = order[disagrees[order]]
    return Suspects(order[is_probable[order]].tolist(), order[~is_probable[order]].tolist())


def uncertainty(rule: DecisionRule, scores: Matrix) -> Matrix:
    """Return how close each text's decision is, from 0 to 1 for a tie, as `[texts]`."""
    if rule.multi_label:
        closest = np.minimum(scores, 1 - scores).max(axis=1)
        return np.asarray(closest / (1 - closest))
    second, best = np.sort(scores, axis=1)[:, -2:].T
    return np.asarray(second / best)


def choose_unlabelled(vectors: Matrix, doubt: Matrix, count: int) -> list[int]:
    """Choose texts that stand for many doubtful ones and are unlike each other, the best first.

    This is greedy facility location among the most doubtful. `vectors` are `[texts, width]` and of
    unit length, and `doubt` is `[texts]`.
    """
    pool = max(count, min(_CANDIDATES_PER_ROW * count, _MAX_CANDIDATES))
    candidates = np.argsort(-doubt, kind="stable")[:pool]
    similarity, weights = vectors[candidates] @ vectors[candidates].T, doubt[candidates]
    covered = np.zeros(len(candidates))  # each one's similarity to the nearest that is chosen

    def gain(index: int) -> float:
        return float(np.maximum(similarity[index] - covered, 0) @ weights)

    # Gains only fall, so a stale one is an upper bound, and few need to be computed again.
    heap, chosen = [(-gain(index), index) for index in range(len(candidates))], list[int]()
    heapq.heapify(heap)
    while heap and len(chosen) < count:
        _, index = heapq.heappop(heap)
        entry = (-gain(index), index)
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            chosen.append(int(candidates[index]))
            covered = np.maximum(covered, similarity[index])
    return chosen


def merge(probable: list[T], unlabelled: list[T], possible: list[T], count: int) -> list[T]:
    """Put probable errors first, but leave at least half of `count` for the unlabelled rows."""
    first = max((count + 1) // 2, count - len(unlabelled))
    return [*probable[:first], *unlabelled, *probable[first:], *possible][:count]
