"""`dactylo compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.api.compare import REPORT
from dactylo.cli import flags
from dactylo.cli.terminal import (
    USER_ERROR,
    explain_missing_f1,
    format_interval,
    show_error,
    show_table,
)
from dactylo.errors import logger, pluralize
from dactylo.text.results import METRIC_NAMES
from dactylo.training.config import DEFAULT_BATCH_SIZE


def compare(
    data: flags.LabelledTable,
    out: Annotated[Path, typer.Option(help="The folder for the models and the report.")],
    backbone: Annotated[list[str], typer.Option(help="One or more, as for `train text`.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    vectors: flags.Vectors = None,
    as_json: flags.Json = False,
    *,
    table: flags.Table,
    batch_size: flags.BatchSize = DEFAULT_BATCH_SIZE,
    training: flags.Training,
) -> None:
    """Train several backbones and a TF-IDF baseline alike. A rerun goes on where it stopped."""
    try:
        result = dactylo.compare(
            data,
            out=out,
            backbones=[*backbone, *(more or ())],
            vectors=vectors,
            batch_size=batch_size,
            **training,
            **table,
        )
    except KeyboardInterrupt:
        logger.warning("Stopped. To go on, run it again with --resume.")
        raise
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        _show(result, out)
    for name, cause in result.failures.items():
        show_error(dactylo.DactyloError(f"{name} failed. {cause}"))
    if result.failures:
        raise typer.Exit(USER_ERROR)


def _show(result: dactylo.Comparison, out: Path) -> None:
    measure, is_measured = METRIC_NAMES[result.measure], result.positive_rows != 0
    if is_measured:
        print(f"On {pluralize(result.rows, 'held-out row')}, guessing gives {result.guessed:.3f}.")
    explain_missing_f1(result.positive_rows)
    rows = (
        [
            model.name,
            f"{model.score:.3f}" if is_measured else "-",
            format_interval(model.interval) if is_measured else "-",
            f"{model.speed:,.0f}",
            f"{model.size / 1e6:,.1f}",
            f"{model.minutes:.1f}",
        ]
        for model in result.models
    )
    show_table(["Backbone"], [measure, "95% interval", "Texts/s", "MB", "Minutes"], rows)
    print(f"The models are in {out}, and the plots in {out / REPORT}.")
