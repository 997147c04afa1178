"""Finding the rows of a table that are most worth a person's time. Start at `run_review`."""

import heapq
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.text.data.columns import TextTable
from dactylo.text.data.examples import Example, label_matrix, respell
from dactylo.text.data.splits import stratified_folds, text_key
from dactylo.text.data.windows import Windower
from dactylo.text.decide import DecisionRule, Matrix
from dactylo.text.inference import Scorer
from dactylo.text.models.model import TextModel
from dactylo.text.models.registry import check_readable, choose_backbone, load_backbone
from dactylo.text.models.tfidf.model import random_projection
from dactylo.text.results import ReviewItem
from dactylo.text.train.features import embed, on_device
from dactylo.text.train.head import (
    FeatureRows,
    HeadFitter,
    fit_calibration,
    standardization,
    target_matrix,
)
from dactylo.training.devices import choose_device

MAX_LABELLED_ROWS = 500_000
_MAX_LABELLED_SCORES = 100_000_000
"""A limit on the labelled rows times the labels, as every score is held in memory."""
_MAX_UNLABELLED_ROWS = 20_000


@dataclass(frozen=True)
class ReviewRows:
    """Rows by their numbers, which count from 1."""

    labelled: dict[int, Example]
    unlabelled: dict[int, str]
    """Distinct and shuffled, without the texts that have a label in another row."""
    rule: DecisionRule | None
    """The labelled rows' task, if they have two labels or more."""


def read_rows(source: TextTable, separator: str | None, seed: int) -> ReviewRows:
    labelled, unlabelled, blank = {}, {}, 0
    for number, row in enumerate(source.table.rows(), 1):
        text, labels = source.text_of(row), source.labels_of(row, separator)
        if not text.strip():
            blank += 1
        elif labels or (separator and source.denies_all_labels(row)):
            labelled[number] = Example(text, labels)
        else:
            unlabelled[number] = text
    name = source.table.source
    if blank:
        logger.warning(f"{name}: skipped {pluralize(blank, 'row')} with a blank text.")
    examples, names = respell(list(labelled.values()), separator, source)
    if len(examples) > (most := min(MAX_LABELLED_ROWS, _MAX_LABELLED_SCORES // max(len(names), 1))):
        raise DactyloError(
            f"{name} has {len(examples):,} labelled rows, and review takes {most:,} with that many "
            "labels. Split it."
        )
    rule = DecisionRule(labels=tuple(names), multi_label=separator) if len(names) > 1 else None
    new = _new_texts(unlabelled, examples, seed)
    return ReviewRows(dict(zip(labelled, examples, strict=True)), new, rule)


def _new_texts(texts: dict[int, str], labelled: list[Example], seed: int) -> dict[int, str]:
    taken = {text_key(example.text) for example in labelled}
    first_rows = {text_key(text): number for number, text in reversed(texts.items())}
    numbers = sorted(number for key, number in first_rows.items() if key not in taken)
    if len(numbers) > _MAX_UNLABELLED_ROWS:
        logger.info(
            f"Choosing among {_MAX_UNLABELLED_ROWS:,} of {len(numbers):,} unlabelled texts."
        )
    sample = random.Random(seed).sample(numbers, min(len(numbers), _MAX_UNLABELLED_ROWS))
    return {number: texts[number] for number in sample}


@dataclass(frozen=True)
class HeadScores:
    """What a head on frozen vectors says of a table's rows, without having seen them."""

    rule: DecisionRule
    """Calibrated on the out-of-fold logits."""
    judged: list[int]
    """The labelled rows that could be cross-validated."""
    scores: Matrix
    """`[judged rows, labels]`, out of fold."""
    excused: NDArray[np.bool_]
    """`[judged rows, labels]`: the labels whose low scores say nothing against them."""
    unlabelled_scores: Matrix
    """`[unlabelled rows, labels]`."""


def run_review(
    rows: ReviewRows, model: Scorer | None, backbone: str | None, count: int, device: str, seed: int
) -> list[ReviewItem]:
    """Return up to `count` rows, the most useful first.

    `model` judges the unlabelled rows. Without one, a head fitted to the labelled rows does.
    """
    examples = list(rows.labelled.values()) if rows.rule else []
    texts = list(rows.unlabelled.values())
    vectors = _frozen_vectors(backbone, [*(each.text for each in examples), *texts], device, seed)
    labelled, unlabelled = vectors[: len(examples)], vectors[len(examples) :]

    probable: list[ReviewItem] = []
    possible: list[ReviewItem] = []
    judge: tuple[DecisionRule, Matrix] | None = None
    if rows.rule:
        to_judge = unlabelled[:0] if model else unlabelled  # judging them takes one more fit
        head = _score_with_head(rows.rule, examples, labelled, to_judge, seed)
        probable, possible = _suspects(rows, head, count)
        judge = head.rule, head.unlabelled_scores
    if model and texts:
        judge = model.manifest, np.concatenate(list(map(model, model.chunks(texts))))

    numbers, doubt = list(rows.unlabelled), _uncertainty(*judge) if judge else np.ones(len(texts))
    doubtful = [
        _item(numbers[i], texts[i], "unlabelled", judge[0], judge[1][i])
        if judge
        else ReviewItem(numbers[i], texts[i], "unlabelled", None, None)
        for i in choose_unlabelled(unlabelled.numpy(), doubt, count)
    ]
    return merge(probable, doubtful, possible, count)


def _suspects(rows: ReviewRows, head: HeadScores, count: int) -> list[list[ReviewItem]]:
    """Return the probable errors, and the possible ones."""
    rule, numbered = head.rule, list(rows.labelled.items())
    numbers, examples = (
        [numbered[i][0] for i in head.judged],
        [numbered[i][1] for i in head.judged],
    )
    plain = rule.model_copy(update={"thresholds": {}})  # suspects are found at a score of a half
    believed = np.where(head.excused, 1, head.scores)
    return [
        [
            _item(numbers[i], examples[i].text, "suspect", plain, head.scores[i])
            for i in group[:count]
        ]
        for group in _find_suspects(rule, believed, label_matrix(rule, examples))
    ]


def _item(
    row: int,
    text: str,
    reason: Literal["suspect", "unlabelled"],
    rule: DecisionRule,
    scores: Matrix,
) -> ReviewItem:
    chosen = rule.choose(scores[None])
    suggestion = (rule.multi_label or "").join(rule.names(chosen)[0])
    confidence = rule.confidences(scores[None], chosen).item()
    return ReviewItem(row, text, reason, suggestion or None, confidence)


def _frozen_vectors(name: str | None, texts: Sequence[str], device: str, seed: int) -> Tensor:
    """Return a unit vector for each text, `[texts, width]`.

    A trained model's own would not do: it has learned the wrong labels along with the rest.
    A backbone that is not pretrained knows nothing, so character n-grams stand in for it.
    """
    torch.manual_seed(seed)
    device_choice, backbone = (
        choose_device(device),
        load_backbone(choose_backbone(name, texts), texts),
    )
    if not backbone.pretrained:
        backbone = random_projection(texts)
    check_readable(backbone, texts)
    model = TextModel(backbone.encoder, backbone.pooling, num_labels=1, normalize=True)
    windower = Windower(backbone.tokenizer, backbone.window)
    with on_device(model, windower, device_choice):
        return embed(model, windower(texts), windower.window)


_PENALTY = 0.3
"""Stronger than for a model, so that the head does not bend towards the wrong labels."""
_MAX_FITTED_SCORES = 5_000_000
"""A limit on the rows times the labels that each head is fitted to."""
_MAX_FITTED_ROWS = 50_000
_MIN_ROWS_PER_LABEL = 5
"""If labels average this many rows, one that has a single row is likely to be a typing error."""
_MIN_ROWS_TO_LEARN = 5
_ROWS_TO_RIVAL = 20
"""With fewer rows, a label loses its own to any label that has twice as many."""
_TYPICAL_QUANTILE = 0.25
"""A row is typical of a label if it is closer to the centroid than this share of its rows are."""


def _score_with_head(
    rule: DecisionRule, examples: Sequence[Example], labelled: Tensor, unlabelled: Tensor, seed: int
) -> HeadScores:
    """Cross-validate a head on the examples' vectors, and apply one to the unlabelled vectors."""
    centre, spread = standardization(labelled, are_few=True)
    rows = FeatureRows.of((labelled - centre) / spread, target_matrix(rule, examples))
    most = min(_MAX_FITTED_ROWS, _MAX_FITTED_SCORES // len(rule.labels))
    order = random.Random(seed).sample(range(len(examples)), len(examples))
    fitter = HeadFitter(rule, rows, _PENALTY, max_rows=most)
    folds = stratified_folds(
        examples, seed, len(examples) >= _MIN_ROWS_PER_LABEL * len(rule.labels)
    )
    judged = [row for fold in folds for row in fold]
    logits = fitter.cross_validate(order, folds).logits.numpy()
    if judged:
        rule = fit_calibration(rule, logits, [examples[row] for row in judged])
    unlabelled_logits = logits[:0]
    if len(unlabelled):
        unlabelled_logits = fitter.fit(order).head((unlabelled - centre) / spread).numpy()
    scores = rule.scores(logits)
    excused = _excused(rule, rows, judged, scores.argmax(axis=1).tolist())
    return HeadScores(rule, judged, scores, excused, rule.scores(unlabelled_logits))


def _excused(
    rule: DecisionRule, rows: FeatureRows, judged: list[int], likeliest: list[int]
) -> NDArray[np.bool_]:
    """Mark the labels of `judged` rows that have too few other rows for a head to learn them.

    Such a row is still doubted if it is typical of its `likeliest` label, and less like its own.
    """
    truth, counts = rows.targets.bool(), rows.targets.sum(dim=0)
    enough = (counts[likeliest, None] / 2).clamp(_MIN_ROWS_TO_LEARN, _ROWS_TO_RIVAL)
    excused = truth[judged] & (counts > 1) & (counts < enough)
    sums = rows.targets.T @ rows.features

    def closeness(features: Tensor, label: int) -> Tensor:
        """Return the cosines of some of a label's rows to the centroid of its other rows."""
        return F.cosine_similarity(features, sums[label] - features)

    @cache
    def typical(label: int) -> float:
        return float(closeness(rows.features[truth[:, label]], label).quantile(_TYPICAL_QUANTILE))

    for index, label in [] if rule.multi_label else excused.nonzero().tolist():
        row, other = rows.features[judged[index], None], likeliest[index]
        bar = max(typical(other), float(closeness(row, label)))
        excused[index, label] = F.cosine_similarity(row, sums[other, None]).item() < bar
    return excused.numpy()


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


def _find_suspects(rule: DecisionRule, scores: Matrix, truth: NDArray[np.bool_]) -> Suspects:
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


def _uncertainty(rule: DecisionRule, scores: Matrix) -> Matrix:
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
