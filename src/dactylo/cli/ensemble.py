"""`dactylo ensemble`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import explain_missing_f1, format_metrics, printable


def ensemble(
    models: Annotated[list[str], typer.Argument(help="Text models with the same labels.")],
    out: flags.ModelOut,
    valid: Annotated[Path | None, typer.Option(help="A table to tune the thresholds on.")] = None,
    overwrite: flags.Overwrite = False,
    *,
    table: flags.Table,
) -> None:
    """Join text models into one that averages their scores."""
    result = dactylo.ensemble(models, out=out, valid=valid, overwrite=overwrite, **table)
    print(f"Wrote {result.folder}, an ensemble of {printable(', '.join(result.members))}.")
    if scored := result.validation:
        scores = format_metrics(vars(scored), scored.intervals, scored.positive_rows)
        print(f"On {valid}: {scores}.")
        explain_missing_f1(scored.positive_rows)
