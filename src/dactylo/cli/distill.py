"""`dactylo distill`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.api.distill import STUDENT_BATCH_SIZE
from dactylo.cli import flags
from dactylo.cli.terminal import explain_missing_f1, show_table
from dactylo.cli.train import suggesting_resume
from dactylo.errors import pluralize
from dactylo.text.results import METRIC_NAMES


def distill(
    model: Annotated[str, typer.Argument(help="The teacher: a text model's folder.")],
    data: Annotated[
        Path | None, typer.Argument(help="A table of texts, with labels or without.")
    ] = None,
    *,
    out: flags.ModelOut,
    unlabelled: flags.Unlabelled = None,
    table: flags.Table,
    batch_size: flags.BatchSize = STUDENT_BATCH_SIZE,
    training: flags.Training,
) -> None:
    """Train a small, fast student of a text model."""
    with suggesting_resume(out):
        result = dactylo.distill(
            model, data, out=out, unlabelled=unlabelled, batch_size=batch_size, **training, **table
        )
    _show(result)


def _show(result: dactylo.Distillation) -> None:
    if result.agreement is None:
        compared = "No row was held out, so it has no score and keeps the teacher's thresholds."
    elif result.student.score is None:
        compared = f"The {pluralize(result.rows, 'held-out text')} had no labels to score it on."
    else:
        compared = f"On {pluralize(result.rows, 'held-out row')}:"
    print(f"Wrote {result.folder}. {compared}")
    own_agreement = None if result.agreement is None else 1.0
    models = (
        ("Student", result.student, result.agreement),
        ("Teacher", result.teacher, own_agreement),
    )
    rows = (
        [
            name,
            "-" if model.score is None or result.positive_rows == 0 else f"{model.score:.3f}",
            "-" if agreement is None else f"{agreement:.1%}",
            f"{model.speed:,.0f}",
            f"{model.size / 1e6:,.1f}",
        ]
        for name, model, agreement in models
    )
    show_table(["Model"], [METRIC_NAMES[result.measure], "Agreement", "Rows a second", "MB"], rows)
    explain_missing_f1(result.positive_rows)
