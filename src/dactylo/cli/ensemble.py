"""`dactylo ensemble`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import headline, printable


def ensemble(
    context: typer.Context,
    models: Annotated[list[str], typer.Argument(help="Text models with the same labels.")],
    out: flags.ModelOut,
    valid: Annotated[Path | None, typer.Option(help="A table to tune the thresholds on.")] = None,
    overwrite: flags.Overwrite = False,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    multi_label: flags.MultiLabel = None,
    no_header: flags.NoHeader = False,
    delimiter: flags.Delimiter = None,
    encoding: flags.Encoding = "utf-8",
) -> None:
    """Join text models into one that averages their scores."""
    result = dactylo.ensemble(**context.params)
    print(f"Wrote {result.folder}, an ensemble of {printable(', '.join(result.members))}.")
    if scored := result.validation:
        print(f"On {valid}: {headline(vars(scored), scored.intervals)}.")
