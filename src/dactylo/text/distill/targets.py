"""What a student trains on: the user's texts and synthetic ones, each with the teacher's scores."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from dactylo.errors import logger, pluralize
from dactylo.progress import with_progress
from dactylo.tables.blocks import chunked
from dactylo.text.calibration import Matrix
from dactylo.text.data.examples import Example
from dactylo.text.data.training_data import TrainingData
from dactylo.text.inference import Scorer

_MAX_SCORES = 200_000_000
"""A limit on texts times labels, which bounds the memory of the teacher's scores."""
_MAX_SYNTHETIC_TEXTS = 40_000
_MAX_SYNTHETIC_PER_TEXT = 20
_CHUNK_TEXTS = 512
"""The texts that are scored between two checks of the time."""

Synthesize = Callable[[Sequence[str], Matrix, int], list[str]]
"""Takes texts, the teacher's scores for them and a count, and makes up to that many variants."""


class TeacherLabelled(NamedTuple):
    """Texts with the labels that the teacher gives them, and its scores, `[texts, labels]`."""

    examples: list[Example]
    scores: Matrix


class TeacherTargets(NamedTuple):
    """The teacher's scores for the labelled rows and then for the `added` ones."""

    added: list[Example]
    """The unlabelled and the synthetic texts, with the teacher's labels."""
    scores: Matrix
    """`[scored texts, labels]`."""
    score_rows: np.ndarray
    """Each text's row in `scores`, or -1 for a labelled row that there was no time to score."""
    synthetic: int


def teacher_targets(
    teacher: Scorer, data: TrainingData, synthesize: Synthesize, seed: int, deadline: float
) -> TeacherTargets:
    """Score the labelled rows, the unlabelled texts and then synthetic ones, until `deadline`."""
    order = np.random.default_rng(seed).permutation(len(data.train))  # they are sorted by label
    texts = [data.train[row].text for row in order] + data.unlabelled
    most = _MAX_SCORES // len(data.rule.labels)
    logger.info(f"The teacher scores {pluralize(len(texts), 'text')}.")
    real = label_with_teacher(teacher, texts[:most], deadline)
    scored = len(real.examples)

    variants: list[str] = []
    if scored < len(texts):
        logger.warning(
            f"There was time and memory for the teacher to score only {scored:,} of them. Of the "
            "others, the student learns from the labelled ones alone."
        )
    elif scored < most and time.monotonic() < deadline:
        count = min(_MAX_SYNTHETIC_TEXTS, _MAX_SYNTHETIC_PER_TEXT * scored, most - scored)
        variants = synthesize(texts, real.scores, count)
        logger.info(
            f"It also scores up to {pluralize(len(variants), 'synthetic variant')} of them."
        )
    synthetic = label_with_teacher(teacher, variants, deadline)

    added, ranks = real.examples[len(order) :] + synthetic.examples, order.argsort()
    score_rows = np.append(np.where(ranks < scored, ranks, -1), len(order) + np.arange(len(added)))
    scores = np.concatenate([real.scores, synthetic.scores])
    return TeacherTargets(added, scores, score_rows, len(synthetic.examples))


def label_with_teacher(
    teacher: Scorer, texts: Sequence[str], deadline: float = math.inf
) -> TeacherLabelled:
    """Score texts in their order. Once `time.monotonic()` passes `deadline`, leave out the rest."""
    rule = teacher.manifest
    parts, examples = [np.zeros((0, len(rule.labels)), np.float32)], list[Example]()
    shown = with_progress(texts, len(texts), "Scoring with the teacher")
    size = teacher.chunk_size if deadline == math.inf else min(teacher.chunk_size, _CHUNK_TEXTS)
    with closing(shown):
        for chunk in chunked(shown, size, len):
            scores = teacher(chunk)
            parts.append(scores.astype(np.float32))
            examples += map(Example, chunk, map(tuple, rule.names(rule.choose(scores))))
            if time.monotonic() > deadline:
                break
    return TeacherLabelled(examples, np.concatenate(parts))
