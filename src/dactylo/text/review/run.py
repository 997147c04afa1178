"""A whole review: from a table's rows to those that a person should look at."""

from typing import Literal

import numpy as np

from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.data.examples import label_matrix
from dactylo.text.inference import Scorer
from dactylo.text.results import ReviewItem
from dactylo.text.review.opinions import Opinions, form_opinions
from dactylo.text.review.rows import ReviewRows
from dactylo.text.review.selection import choose_unlabelled, find_suspects, merge, uncertainty
from dactylo.text.review.vectors import frozen_vectors


def run_review(
    rows: ReviewRows, model: Scorer | None, backbone: str, count: int, device: str, seed: int
) -> list[ReviewItem]:
    """Return up to `count` rows, the most useful first.

    `model` judges the unlabelled rows. Without one, a head fitted to the labelled rows does.
    """
    examples = list(rows.labelled.values()) if rows.rule else []
    texts = list(rows.unlabelled.values())
    vectors = frozen_vectors(backbone, [*(each.text for each in examples), *texts], device, seed)
    labelled, unlabelled = vectors[: len(examples)], vectors[len(examples) :]

    probable: list[ReviewItem] = []
    possible: list[ReviewItem] = []
    judge: tuple[DecisionRule, Matrix] | None = None
    if rows.rule:
        to_judge = unlabelled[:0] if model else unlabelled  # judging them takes one more fit
        opinions = form_opinions(rows.rule, examples, labelled, to_judge, seed)
        probable, possible = _suspects(rows, opinions, count)
        judge = opinions.rule, opinions.unlabelled_scores
    if model and texts:
        judge = model.manifest, np.concatenate(list(map(model, model.chunks(texts))))

    numbers, doubt = list(rows.unlabelled), uncertainty(*judge) if judge else np.ones(len(texts))
    doubtful = [
        _item(numbers[i], texts[i], "unlabelled", judge[0], judge[1][i])
        if judge
        else ReviewItem(numbers[i], texts[i], "unlabelled", None, None)
        for i in choose_unlabelled(unlabelled.numpy(), doubt, count)
    ]
    return merge(probable, doubtful, possible, count)


def _suspects(rows: ReviewRows, opinions: Opinions, count: int) -> list[list[ReviewItem]]:
    """Return the probable errors, and the possible ones."""
    rule, numbered = opinions.rule, list(rows.labelled.items())
    numbers, examples = (
        [numbered[i][0] for i in opinions.judged],
        [numbered[i][1] for i in opinions.judged],
    )
    plain = rule.model_copy(update={"thresholds": {}})  # suspects are found at a score of a half
    return [
        [
            _item(numbers[i], examples[i].text, "suspect", plain, opinions.scores[i])
            for i in group[:count]
        ]
        for group in find_suspects(rule, opinions.scores, label_matrix(rule, examples))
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
