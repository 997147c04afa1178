"""`dactylo evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import (
    format_baseline,
    format_interval,
    format_metrics,
    printable,
    show_table,
)
from dactylo.errors import pluralize
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.tables.options import TableOptions
from dactylo.text.decide import DecidingOptions, DecisionRule

_MAX_LABELS_SHOWN = 30
"""With more labels than this, only the worst are listed."""
_WORST_SHOWN = 10


def evaluate(
    model: flags.Model,
    data: Annotated[
        list[Path],
        typer.Argument(help="A labelled table in one file or several, or a data set folder."),
    ],
    as_json: flags.Json = False,
    report: flags.Report = None,
    hand_model: flags.HandModel = None,
    device: flags.Device = "auto",
    *,
    decoding: DecodingOptions,
    deciding: DecidingOptions,
    table: TableOptions,
) -> None:
    """Score a model on texts or clips whose answers are known."""
    loaded = dactylo.load(model, hand_model=hand_model, device=device)
    source = data if data[1:] else data[0]
    result = dactylo.evaluate(loaded, source, report=report, **decoding, **deciding, **table)
    is_text = isinstance(result, dactylo.TextEvaluation)
    if as_json:
        metrics = {k: v for k, v in vars(result).items() if k != "predictions" and v is not None}
        print(json.dumps({"task": "text" if is_text else "spelling"} | metrics, default=vars))
    elif isinstance(result, dactylo.TextEvaluation):
        assert isinstance(loaded, dactylo.Classifier)
        _show_text(result, loaded.manifest)
    else:
        _show_spelling(result)


def _show_notes(result: dactylo.Evaluation | dactylo.TextEvaluation) -> None:
    for note in result.notes:
        print(printable(note))


def _ratio(value: float | None, count: float | None) -> str:
    """Format a share of `count` things, which has no value if there are none."""
    return f"{value:.3f}" if count else "-"


def _show_text(result: dactylo.TextEvaluation, rule: DecisionRule) -> None:
    if result.coverage is not None:
        _show_coverage(result, rule)
    baseline = result.baseline
    scores = format_metrics(vars(result), result.intervals, result.positive_rows)
    guessed = format_baseline(baseline.macro_f1, baseline.accuracy, result.positive_rows)
    if result.positive_rows == 0:
        wanted = f"the label {rule.positive!r}" if rule.positive else "a label"
        print(f"No row has {wanted}, so F1 cannot be measured.")
    print(
        f"On {pluralize(result.rows, 'row')}: {scores}.\n"
        f"Always guessing {repr(baseline.label) if baseline.label else 'no label'} gives {guessed}."
    )
    _show_notes(result)
    if rule.multi_label:
        print("Accuracy counts a row only if it got all of its labels, and no other.")
    labels = list(result.by_label.items())
    if len(labels) > _MAX_LABELS_SHOWN:
        print(f"The weakest of {len(labels):,} labels (--json has them all):")
        labels = result.weakest_labels()[:_WORST_SHOWN]
    rows = (
        [
            name,
            f"{each.rows:,}",
            _ratio(each.precision, each.given),
            _ratio(each.recall, each.rows),
            f"{each.f1:.3f}",
            f"{each.coverage:.3f}",
        ]
        for name, each in labels
    )
    show_table(["Label"], ["Rows", "Precision", "Recall", "F1", "Coverage"], rows)


def _show_coverage(result: dactylo.TextEvaluation, rule: DecisionRule) -> None:
    """Print what the deciding flags gave, in the figures of a report's table of thresholds."""
    point = result.stored
    assert point
    precision = _ratio(point.precision, point.given)
    recall = _ratio(point.recall, result.positive_rows != 0)
    what = repr(rule.positive) if rule.positive else "a label"
    print(
        f"Coverage {point.coverage:.3f}, precision {precision}, recall {recall}: the share of rows "
        f"that got {what}, of those labels that are right, and of the true ones that were found."
    )
    if rule.positive and result.coverage != 1:
        overall = _ratio(result.precision, result.coverage)
        print(f"Over both labels: coverage {result.coverage:.3f}, precision {overall}.")
    if result.coverage != 1:
        print("Below, a row that was turned down counts as missed.")


def _show_spelling(result: dactylo.Evaluation) -> None:
    print(
        f"Score {result.score:.3f} on {pluralize(result.clips, 'clip')} and "
        f"{pluralize(result.characters, 'character')} (95% interval "
        f"{format_interval(result.intervals['score'])}). {result.exact:.0%} of clips are exact."
    )
    if guess := result.baseline:
        print(f"Always guessing {guess.text!r} gives {guess.score:.3f}.")
    _show_notes(result)
    if result.by_signer:
        clips = result.signer_clips
        rows = ([name, f"{clips[name]:,}", f"{s:.3f}"] for name, s in result.by_signer.items())
        show_table(["Signer"], ["Clips", "Score"], rows)
    if worst := result.worst[:_WORST_SHOWN]:
        print(f"The worst of {pluralize(sum(result.distances[1:]), 'misread clip')}:")
        rows = ([_clip_name(each), each.phrase, each.text] for each in worst)
        show_table(["Clip", "Phrase", "Read as"], [], rows)


def _clip_name(clip: dactylo.Prediction) -> str:
    name = clip.path if clip.id is None else clip.id
    return f"row {clip.row}: {name}" if clip.row else str(name)
