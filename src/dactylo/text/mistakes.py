"""The most confident mistakes of each kind, collected batch by batch."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.data.examples import Example
from dactylo.text.metrics import Outcome
from dactylo.text.results import Mistake, MistakeKind, ScoredLabel

MAX_MISTAKES = 50
MAX_MISTAKE_CHARACTERS = 500


class MistakeCollector:
    """Keeps each kind apart, as a low threshold makes every false negative the more confident."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule, self._thresholded = rule, rule.thresholded
        self._indices = {label: index for index, label in enumerate(rule.labels)}
        self._kept: dict[MistakeKind, list[Mistake]] = defaultdict(list)
        self._counts: Counter[MistakeKind] = Counter()

    def add(self, examples: Sequence[Example], outcomes: Sequence[Outcome], scores: Matrix) -> None:
        """Look through a batch. Its calibrated `scores` are `[examples, labels]`."""
        for index, (true, given) in enumerate(outcomes):
            # Where a row has one label, turning it down is no mistake.
            if true != given and (given or self._rule.multi_label):
                mistake = self._describe(examples[index], true, given, scores[index])
                self._kept[mistake.kind].append(mistake)
                self._counts[mistake.kind] += 1
        for kept in self._kept.values():
            kept[:] = heapq.nlargest(MAX_MISTAKES, _merge_copies(kept), key=_confidence)

    def mistakes(self) -> tuple[Mistake, ...]:
        """Return the mistakes, the most confident first. The kinds share the places equally."""
        in_turns = chain.from_iterable(zip_longest(*(self._kept[kind] for kind in self.counts())))
        chosen = islice(filter(None, in_turns), MAX_MISTAKES)
        return tuple(sorted(chosen, key=_confidence, reverse=True))

    def counts(self) -> dict[MistakeKind, int]:
        return dict(sorted(self._counts.items(), reverse=True))

    def _describe(
        self, example: Example, true: tuple[str, ...], given: tuple[str, ...], scores: Matrix
    ) -> Mistake:
        known = [label for label in dict.fromkeys(true + given) if label in self._indices]
        score_of = {label: float(scores[self._indices[label]]) for label in known}
        # How confident each wrong decision was. A label that the model lacks was never decided.
        wrong = {label: score_of[label] for label in given}
        if self._rule.multi_label:
            wrong = {label: score for label, score in wrong.items() if label not in true}
            wrong |= {label: 1 - score_of.get(label, 1.0) for label in true if label not in given}
        label = max(wrong, key=wrong.__getitem__)
        kind: MistakeKind = "wrong_label"
        if self._thresholded:
            is_positive = label in given and label in self._thresholded
            kind = "false_positive" if is_positive else "false_negative"
        return Mistake(
            example.text.strip()[:MAX_MISTAKE_CHARACTERS],
            true,
            given,
            wrong[label],
            label=label,
            kind=kind,
            scores=tuple(ScoredLabel(*each) for each in score_of.items()),
            row=example.row,
            id=example.id,
        )


def _confidence(mistake: Mistake) -> float:
    return mistake.confidence


def _merge_copies(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """Keep the first of the rows that have the same text and labels, and count the others."""
    merged: dict[object, Mistake] = {}
    for each in mistakes:
        key = each.text, each.true, each.given, each.confidence
        first = merged.setdefault(key, each)
        if first is not each:
            merged[key] = replace(first, copies=first.copies + 1)
    return list(merged.values())
