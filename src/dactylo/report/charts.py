"""Plots: inline SVG in a page's own font and colours, or a small PNG for a notebook.

Anything that shows a user's labels is an HTML table instead, because a browser can lay out and
wrap any writing system.
"""

import base64
import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter
from PIL import Image

from dactylo.introspection import Attention
from dactylo.spelling.data.landmarks import FINGERS, KNUCKLES, THUMB, TIPS, Floats
from dactylo.text.results import Candidate, CurvePoint, ScoreBin
from dactylo.training.results import Epoch

P = ParamSpec("P")

# The light theme's colours. In SVG they become CSS variables, so that a plot follows the theme.
_MAIN, _SECOND, _SOFT, _LINE = "#1d63d1", "#b8500a", "#566170", "#dde2e9"
_VARIABLES = {_MAIN: "main", _SECOND: "second", _SOFT: "soft", _LINE: "line"}
# Curves with this many points or more get no markers.
_MAX_MARKED_EPOCHS = 40
_MAX_MARKED_RATES = 20

_PIXELS_AN_INCH, _OVERSAMPLING, _PNG_COLOURS = 90, 1.5, 48
_STILLS_A_ROW = 9
_MAX_NAMES = 32
"""An axis of an attention map has room for so many."""
_MIN_SCORE_SPAN = 0.05
"""On a shorter axis, noise would look like progress."""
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


@dataclass(frozen=True)
class Chart:
    """A plot that is yet to be drawn. A template shows it as SVG, unless it calls `png`."""

    draw: Callable[[Axes], None]
    salt: str
    """Makes its ids unique in a page."""

    def __html__(self) -> str:
        file, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        self._save(file, (4.8, 3.2), format="svg", transparent=True, metadata=no_metadata)
        # To inline several in a page, drop the XML prologue, the fixed size and the groups' ids.
        text = re.sub(r'(?s)^.*?<svg .*?(?=viewBox)|(?<=<g) id="[^"]*"', "", file.getvalue())
        for colour, name in _VARIABLES.items():
            text = text.replace(colour, f"var(--{name})")
        return f'<svg aria-hidden="true" {text}'

    def png(self, title: str, width: float = 4.2, height: float = 2.9) -> Markup:
        """Return an `img` of this size in inches. It is on white, which any theme can show."""
        drawn, file = io.BytesIO(), io.BytesIO()
        self._save(drawn, (width, height), format="png", dpi=_PIXELS_AN_INCH * _OVERSAMPLING)
        # A palette makes it a third of the size, and notebooks are stored with their outputs.
        picture = (
            Image.open(drawn).convert("RGB").quantize(_PNG_COLOURS, Image.Quantize.MAXCOVERAGE)
        )
        picture.save(file, "png", optimize=True)
        tag = Markup('<img alt="{}" width="{:.0f}" src="data:image/png;base64,{}">')
        return tag.format(
            title, width * _PIXELS_AN_INCH, base64.b64encode(file.getvalue()).decode()
        )

    def _save(self, file: Any, size: tuple[float, float], **options: Any) -> None:
        # Glyphs that the font lacks are the browser's to draw, or are named beside the plot.
        rc = _STYLE | {"svg.hashsalt": self.salt}
        with style.context(["default", rc]), warnings.catch_warnings(action="ignore"):
            figure = Figure(size, layout="constrained")
            self.draw(figure.subplots())
            figure.savefig(file, **options)


def _chart(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Chart]:
    """Turn a function that draws on axes into one that returns a `Chart`."""

    @wraps(draw)
    def chart(*args: P.args, **kwargs: P.kwargs) -> Chart:
        return Chart(lambda axes: draw(axes, *args, **kwargs), repr((draw.__name__, args)))

    return chart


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
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif metric == "score" and np.isfinite(axes.dataLim.intervaly).all():
        low, high = axes.dataLim.intervaly
        low = max(low, 0) if high > 0 else low  # an untrained network's babble can score -10
        margin = max(0.05 * (high - low), (_MIN_SCORE_SPAN - (high - low)) / 2)
        axes.set_ylim(low - margin, high + margin)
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


@_chart
def attention(axes: Axes, found: Attention) -> None:
    """Draw the mean of the last layer's heads with its names, and beside it every head, small."""
    axes.set_axis_off()
    halves = axes.figure.add_gridspec(1, 2)
    large, small = axes.figure.add_subplot(halves[0]), axes.figure.add_subplot(halves[1])
    layers, heads = found.weights.shape[:2]
    # As on the page, each map's largest weight has the full colour.
    shades: dict[str, Any] = {
        "cmap": "Blues",
        "vmin": 0,
        "vmax": 1,
        "aspect": "auto",
        "interpolation": "nearest",
    }
    last = found.weights[-1].mean(axis=0)
    large.imshow((last / last.max()) ** 0.7, **shades)
    for axis, names in (large.yaxis, found.rows), (large.xaxis, found.columns):
        numbered = enumerate(names, 1 - (len(names) > len(found.rows)))  # after any memory
        shown = [name[:14] if is_drawable(name) else str(number) for number, name in numbered]
        every = math.ceil(len(names) / _MAX_NAMES)
        axis.set_ticks(range(0, len(names), every), shown[::every], fontsize=8)
    large.tick_params("x", labelrotation=90)
    large.set_title("Last layer: where each row looks", fontsize=10)

    scaled = (found.weights / found.weights.max(axis=(2, 3), keepdims=True)) ** 0.7
    mosaic = np.concatenate(np.concatenate(scaled, axis=1), axis=1)
    small.imshow(mosaic, extent=(0.5, heads + 0.5, layers + 0.5, 0.5), **shades)
    small.set(xlabel="Head", ylabel="Layer", aspect="equal")
    small.set_title("Every head", fontsize=10)
    for axis, count in (small.xaxis, heads), (small.yaxis, layers):
        axis.set_ticks(range(1, count + 1))
        axis.set_ticks(np.arange(1.5, count), minor=True)
    for each in large, small:
        each.grid(False)
        each.tick_params(which="both", length=0)
    small.set_axisbelow(False)
    small.grid(which="minor", color="white", linewidth=2)


def is_drawable(text: str) -> bool:
    """Return whether matplotlib's font has a text's letters: Latin, Greek or Cyrillic ones."""
    return all(" " <= char < "\u0530" or "\u2010" <= char <= "␣" for char in text)


@_chart
def stills(axes: Axes, hands: Sequence[tuple[str, Floats]]) -> None:
    """Draw hands `[21, 2]`, each in a square from 0 to 1, in rows and with their names."""
    for index, (name, hand) in enumerate(hands):
        row, column = divmod(index, _STILLS_A_ROW)
        x, y = (hand + np.array([column, 1.25 * row])).T
        axes.fill(x[[0, *KNUCKLES]], y[[0, *KNUCKLES]], color=_MAIN, alpha=0.2)
        for bones, colour in ([0, *THUMB], _SECOND), (np.transpose(FINGERS), _MAIN):
            axes.plot(x[bones], y[bones], color=colour, linewidth=1.3)
        axes.plot(x[TIPS], y[TIPS], "o", color="black", markersize=2)
        axes.text(column + 0.5, 1.25 * row + 1.15, name, ha="center", fontsize=12)
    width, height = stills_size(hands)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    axes.set_axis_off()


def stills_size(hands: Sequence[object]) -> tuple[float, float]:
    return min(len(hands), _STILLS_A_ROW), 1.25 * math.ceil(len(hands) / _STILLS_A_ROW)


def _legend(axes: Axes) -> None:
    axes.figure.legend(
        loc="outside upper center",
        ncols=3,
        borderpad=0,
        columnspacing=1,
        handlelength=1.5,
        fontsize=9,
    )
