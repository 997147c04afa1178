"""The figures of a text report's threshold control."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dactylo.text.calibration import DEFAULT_THRESHOLD, DecisionRule
from dactylo.text.curves import THRESHOLDS
from dactylo.text.results import CurvePoint, LabelScore, TextEvaluation

_MAX_LABELS = 200
_LISTED = {0.01, 0.02, *(step / 20 for step in range(1, 20)), 0.98, 0.99, 0.999}
"""The thresholds that the table always shows. The slider reaches the others."""
_UNDEFINED = "\N{EN DASH}"


@dataclass(frozen=True)
class View:
    """The table's cells for one label, or for all labels together if `label` is None.

    They are formatted here, because JavaScript rounds a tie such as 1/16 the other way.
    """

    label: str | None
    reached: list[str]
    """The first row, with its heading: for the stored thresholds, or for the given options."""
    rows: list[list[str]]
    """Precision, recall, coverage and the number of labels given, at each threshold."""


def threshold_control(rule: DecisionRule, result: TextEvaluation) -> dict[str, Any]:
    """Return the control's thresholds and views. The first view is the one that it opens with."""
    rows_of = {label: each.rows for label, each in result.by_label.items()}
    commonest = set(sorted(rule.labels, key=lambda label: -rows_of.get(label, 0))[:_MAX_LABELS])
    views = [_label_view(rule, result, label) for label in rule.labels if label in commonest]
    if rule.positive:
        views.sort(key=lambda view: view.label != rule.positive)
    else:
        views.insert(0, _overall_view(result))
    assert result.stored
    start = DEFAULT_THRESHOLD if result.stored.threshold is None else result.stored.threshold
    return {
        "thresholds": [(f"{each:g}", each in _LISTED) for each in THRESHOLDS.tolist()],
        "start": int(abs(THRESHOLDS - start).argmin()),
        "views": views,
    }


def _overall_view(result: TextEvaluation) -> View:
    assert result.stored
    points = {point.threshold: point for point in result.curve}
    curve = [points.get(each, CurvePoint(each, 0, 0)) for each in THRESHOLDS.tolist()]
    return _view(result, None, result.stored, curve, has_rows=result.positive_rows != 0)


def _label_view(rule: DecisionRule, result: TextEvaluation, label: str) -> View:
    own = result.by_label.get(label, LabelScore(0, 0, 0, 0))
    stored = rule.thresholds.get(rule.positive or label)
    reached = CurvePoint(stored, own.precision, own.recall, own.coverage, own.given)
    return _view(result, label, reached, result.label_curve(label), has_rows=own.rows > 0)


def _view(
    result: TextEvaluation,
    label: str | None,
    reached: CurvePoint,
    curve: Sequence[CurvePoint],
    has_rows: bool,
) -> View:
    def cells(point: CurvePoint) -> list[str]:
        precision = f"{point.precision:.3f}" if point.given else _UNDEFINED
        recall = f"{point.recall:.3f}" if has_rows else _UNDEFINED
        return [precision, recall, f"{point.coverage:.3f}", f"{point.given:,}"]

    name = "As stored" if reached.threshold is None else f"{reached.threshold:.3f}, stored"
    name = name if result.coverage is None else "Given flags"
    return View(label, [name, *cells(reached)], list(map(cells, curve)))
