"""`dactylo evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import format_interval, format_metrics, show_table
from dactylo.errors import pluralize

_MAX_LABELS_SHOWN = 30
"""With more labels than this, only the worst are listed."""
_WORST_SHOWN = 10


def evaluate(
    model: flags.Model,
    data: Annotated[Path, typer.Argument(help="A labelled table, or a data set folder.")],
    as_json: flags.Json = False,
    report: flags.Report = None,
    hand_model: flags.HandModel = None,
    *,
    decoding: flags.Decoding,
    deciding: flags.Deciding,
    table: flags.Table,
) -> None:
    """Score a model on texts or clips whose answers are known."""
    loaded = dactylo.load(model, hand_model=hand_model)
    result = dactylo.evaluate(loaded, data, report=report, **decoding, **deciding, **table)
    is_text = isinstance(result, dactylo.TextEvaluation)
    if as_json:
        metrics = {k: v for k, v in vars(result).items() if k != "predictions" and v is not None}
        print(json.dumps({"task": "text" if is_text else "spelling"} | metrics, default=asdict))
    elif isinstance(result, dactylo.TextEvaluation):
        _show_text(result)
    else:
        _show_spelling(result)


def _show_text(result: dactylo.TextEvaluation) -> None:
    baseline = result.baseline
    if result.coverage is not None:
        print(
            f"Coverage {result.coverage:.3f}, precision {result.precision:.3f}: the share of rows "
            "that got a label, and of those labels that are right.\n"
            "Below, a row that was turned down counts as missed."
        )
    print(
        f"On {pluralize(result.rows, 'row')}: {format_metrics(vars(result), result.intervals)}.\n"
        f"Always guessing {repr(baseline.label) if baseline.label else 'no label'} gives "
        f"macro-F1 {baseline.macro_f1:.3f}, accuracy {baseline.accuracy:.3f}."
    )
    labels = list(result.by_label.items())
    if len(labels) > _MAX_LABELS_SHOWN:
        print(f"The weakest of {len(labels):,} labels (--json has them all):")
        labels = sorted(labels, key=lambda pair: pair[1].f1)[:_WORST_SHOWN]
    rows = (
        [name, f"{s.rows:,}", *(f"{value:.3f}" for value in (s.precision, s.recall, s.f1))]
        for name, s in labels
    )
    show_table(["Label"], ["Rows", "Precision", "Recall", "F1"], rows)


def _show_spelling(result: dactylo.Evaluation) -> None:
    print(
        f"Score {result.score:.3f} on {pluralize(result.clips, 'clip')} and "
        f"{pluralize(result.characters, 'character')} (95% interval "
        f"{format_interval(result.intervals['score'])}). {result.exact:.0%} of clips are exact."
    )
    if guess := result.baseline:
        print(f"Always guessing {guess.text!r} gives {guess.score:.3f}.")
    if result.by_signer:
        clips = result.signer_clips
        rows = ([name, f"{clips[name]:,}", f"{s:.3f}"] for name, s in result.by_signer.items())
        show_table(["Signer"], ["Clips", "Score"], rows)
    if worst := result.worst[:_WORST_SHOWN]:
        print(f"The worst of {pluralize(sum(result.distances[1:]), 'misread clip')}:")
        rows = (["" if e.id is None else str(e.id), e.phrase, e.text] for e in worst)
        show_table(["Clip", "Phrase", "Read as"], [], rows)
