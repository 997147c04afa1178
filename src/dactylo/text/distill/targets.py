"""What a student trains on: the user's texts and synthetic ones, with the teacher's outputs."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dactylo.errors import logger, pluralize
from dactylo.text.calibration import Matrix
from dactylo.text.data.examples import Example
from dactylo.text.data.training_data import TrainingData
from dactylo.text.distill.teacher import Teacher

_MAX_VALUES = 200_000_000
"""A limit on the numbers in all the teacher's scores and vectors, which bounds their memory."""

Synthesize = Callable[[Sequence[str], Matrix], list[str]]
"""Takes texts and the teacher's scores for them, and makes variants of the texts."""


class TeacherTargets(NamedTuple):
    """The teacher's outputs for the labelled rows and then for the `added` ones."""

    added: list[Example]
    """The unlabelled texts and then `synthetic` more, with the teacher's labels."""
    synthetic: int
    rows: np.ndarray
    """Each text's row in the matrices, or -1 for a labelled row that was not scored in time."""
    scores: Matrix
    """`[scored texts, labels]`."""
    vectors: Matrix
    """`[scored texts, width]`, centred."""


def teacher_targets(
    teacher: Teacher, data: TrainingData, synthesize: Synthesize, seed: int, deadline: float
) -> TeacherTargets:
    """Score the labelled rows, the unlabelled texts and then synthetic ones, until `deadline`."""
    order = np.random.default_rng(seed).permutation(len(data.train))  # they are sorted by label
    texts = [data.train[row].text for row in order] + data.unlabelled
    most = _MAX_VALUES // (len(data.rule.labels) + teacher.width)
    logger.info(f"The teacher scores {pluralize(len(texts), 'text')}.")
    real = teacher(texts[:most], deadline)
    scored = len(real.examples)

    variants: list[str] = []
    if scored < len(texts):
        logger.warning(
            f"There was {'memory' if scored == most else 'time'} for the teacher to score only "
            f"{scored:,} of them. Of the others, the student learns from the labelled ones alone."
        )
    elif scored < most and time.monotonic() < deadline:
        variants = synthesize(texts, real.scores)[: most - scored]
        logger.info(f"It also scores up to {pluralize(len(variants), 'synthetic variant')}.")
    synthetic = teacher(variants, deadline)

    added, ranks = real.examples[len(order) :] + synthetic.examples, order.argsort()
    rows = np.append(np.where(ranks < scored, ranks, -1), len(order) + np.arange(len(added)))
    vectors = np.concatenate([real.vectors, synthetic.vectors])
    vectors -= vectors.mean(axis=0, dtype=np.float32)
    scores = np.concatenate([real.scores, synthetic.scores])
    return TeacherTargets(added, len(synthetic.examples), rows, scores, vectors)
