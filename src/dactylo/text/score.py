"""Scores labels against the truth, a row at a time."""

from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean

from dactylo.text.results import Baseline, LabelScore, TextEvaluation


def summarise(
    rows: Iterable[tuple[Collection[str], Collection[str]]], positive: str | None
) -> TextEvaluation:
    """Score one or more rows, each its true labels and those that it was given."""
    true: Counter[str] = Counter()
    given: Counter[str] = Counter()
    right: Counter[str] = Counter()
    alone: Counter[str] = Counter()
    count = exact = 0
    for truth, guess in ((set(truth), set(guess)) for truth, guess in rows):
        count += 1
        exact += truth == guess
        true.update(truth)
        given.update(guess)
        right.update(truth & guess)
        alone.update(truth if len(truth) == 1 else ())

    by_label = {
        label: LabelScore(
            _share(right[label], given[label]),
            _share(right[label], true[label]),
            _share(2 * right[label], true[label] + given[label]),
            true[label],
        )
        for label in sorted(true | given, key=lambda label: (-true[label], label))
    }
    commonest = next(iter(by_label), "")
    guessed_f1 = 2 * true[commonest] / (true[commonest] + count)
    return TextEvaluation(
        rows=count,
        accuracy=exact / count,
        macro_f1=fmean([each.f1 for each in by_label.values()] or [0]),
        micro_f1=_share(2 * right.total(), true.total() + given.total()),
        f1=_share(2 * right[positive], true[positive] + given[positive]) if positive else None,
        baseline=Baseline(commonest, alone[commonest] / count, _share(guessed_f1, len(true))),
        by_label=by_label,
    )


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
