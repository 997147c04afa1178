"""Plots as inline SVG, in the page's own font and colours.

Anything that shows a user's labels is an HTML table instead, because a browser can lay out and
wrap any writing system.
"""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from dactylo.text.results import Candidate, CurvePoint, ScoreBin
from dactylo.training.results import Epoch

P = ParamSpec("P")

# Placeholder colours that become CSS variables, so that a plot follows the light or dark theme.
_MAIN, _SECOND, _SOFT, _LINE = "#000001", "#000002", "#000003", "#000004"
_VARIABLES = {_MAIN: "main", _SECOND: "second", _SOFT: "soft", _LINE: "line"}
# Curves with this many points or more get no markers.
_MAX_MARKED_EPOCHS = 40
_MAX_MARKED_RATES = 20

_MAX_EDITS_SHOWN = 30
_LABEL_ROOM = 0.11
"""The share of an axis that a threshold's label needs."""
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "legend.frameon": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _SOFT),
    **dict.fromkeys(["axes.edgecolor", "grid.color"], _LINE),
}


def _chart(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    """Turn a function that draws on axes into one that returns SVG."""

    @wraps(draw)
    def svg(*args: P.args, **kwargs: P.kwargs) -> Markup:
        rc = _STYLE | {"svg.hashsalt": repr((draw.__name__, args))}  # unique ids in the page
        # The browser draws the text, so warnings of glyphs missing from the font do not apply.
        with style.context(["default", rc]), warnings.catch_warnings(action="ignore"):
            figure, file = Figure((4.8, 3.2), layout="constrained"), io.StringIO()
            draw(figure.subplots(), *args, **kwargs)
            no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(file, format="svg", transparent=True, metadata=no_metadata)
        text = file.getvalue()
        # To inline several in a page, drop the XML prologue, the fixed size and the groups' ids.
        text = re.sub(r'(?s)^.*?<svg .*?(?=viewBox)|(?<=<g) id="[^"]*"', "", text)
        for colour, name in _VARIABLES.items():
            text = text.replace(colour, f"var(--{name})")
        return Markup(f'<svg aria-hidden="true" {text}')

    return svg


@_chart
def by_epoch(axes: Axes, history: Sequence[Epoch], metric: str, name: str, kept: int) -> None:
    """Plot a metric on the training and validation data, and mark the epoch that was kept."""
    training = [e.train_loss if metric == "loss" else e.training.get(metric) for e in history]
    validation = [e.validation.get(metric) for e in history]
    for label, values, colour, line in (
        ("Training", training, _SECOND, "--"),
        ("Validation", validation, _MAIN, "-"),
    ):
        if points := [(e.epoch, v) for e, v in zip(history, values, strict=True) if v is not None]:
            marker = "o" if len(points) < _MAX_MARKED_EPOCHS else ""
            axes.plot(*zip(*points, strict=True), line + marker, color=colour, label=label)
    axes.axvline(kept, color=_SOFT, linestyle=":", label=f"Kept: epoch {kept}")
    axes.set(xlabel="Epoch", ylabel=name)
    if metric == "loss" and history[0].train_loss > 10 * history[-1].train_loss > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)


@_chart
def schedule(axes: Axes, history: Sequence[Epoch]) -> None:
    """Plot the learning rate by step."""
    points = sorted({point for e in history[1:] for point in (*e.rates, (e.steps, e.lr))})
    axes.plot(
        *zip(*points, strict=True),
        color=_MAIN,
        marker="o" if len(points) < _MAX_MARKED_RATES else "",
    )
    axes.set(xlabel="Step", ylabel="Learning rate", xlim=0, ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.2g}"))


@_chart
def precision_recall(
    axes: Axes, curve: Sequence[CurvePoint], reached: CurvePoint, name: str
) -> None:
    """Plot the curve with some of its thresholds, and the point that the chosen labels reach."""
    axes.plot([p.recall for p in curve], [p.precision for p in curve], color=_MAIN)
    for point in _spread_out(curve, reached):
        place = point.recall, point.precision
        axes.plot(*place, "o", color=_MAIN)
        # Below and to the left of the falling curve, unless that is outside the axes.
        offset = (-4, -11) if min(place) > _LABEL_ROOM else (4, 4)
        side = "right" if offset[0] < 0 else "left"
        axes.annotate(f"{point.threshold:g}", place, offset, textcoords="offset points", ha=side)
    if reached.given:
        axes.plot(reached.recall, reached.precision, "o", color=_SECOND, markersize=8, label=name)
        _legend(axes)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.04))


def _spread_out(curve: Sequence[CurvePoint], marked: CurvePoint) -> list[CurvePoint]:
    """Choose points that lie apart from each other and from `marked`. Round thresholds go first."""
    taken = [marked]
    for point in sorted(curve, key=lambda each: len(f"{each.threshold:g}")):
        gaps = ((point.recall - each.recall, point.precision - each.precision) for each in taken)
        if all(max(map(abs, gap)) > _LABEL_ROOM for gap in gaps):
            taken.append(point)
    return taken[1:]


@_chart
def calibration(axes: Axes, bins: Sequence[ScoreBin]) -> None:
    """Plot a reliability diagram. A larger dot is a bin with more scores."""
    axes.plot([0, 1], [0, 1], color=_SOFT, linestyle=":", label="Perfect")
    scores, right = [b.score for b in bins], [b.right for b in bins]
    largest = max(b.count for b in bins)
    areas = [12 + 130 * (b.count / largest) ** 0.5 for b in bins]
    axes.plot(scores, right, color=_MAIN, label="The model")
    axes.scatter(scores, right, areas, color=_MAIN)
    axes.set(xlabel="Score", ylabel="Share that are right", xlim=(-0.04, 1.04), ylim=(-0.05, 1.06))
    _legend(axes)


@_chart
def distances(axes: Axes, counts: Sequence[int]) -> None:
    """Plot a histogram of the clips' edit distances."""
    last = min(len(counts) - 1, _MAX_EDITS_SHOWN)
    axes.bar(range(last + 1), [*counts[:last], sum(counts[last:])], color=_MAIN)
    more = f" (the last bar is {last} or more)" if last < len(counts) - 1 else ""
    axes.set(xlabel=f"Edits{more}", ylabel="Clips", xlim=(-0.6, max(last, 3) + 0.6))
    axes.grid(axis="x", visible=False)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))


@_chart
def trade_off(
    axes: Axes, models: Sequence[Candidate], costs: Sequence[float], cost: str, measure: str
) -> None:
    """Plot score against cost. Points have their table rows' numbers, as names would overlap."""
    for number, (model, x) in enumerate(zip(models, costs, strict=True), 1):
        axes.vlines(x, *model.interval, color=_SOFT, linewidth=1)
        axes.plot(x, model.score, "o", color=_MAIN, markersize=7)
        axes.annotate(str(number), (x, model.score), (7, 3), textcoords="offset points")
    axes.set(xlabel=cost, ylabel=measure, xscale="log", xlim=(min(costs) / 2.5, max(costs) * 2.5))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(costs) < 200 * min(costs) else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderpad=0, columnspacing=1)
