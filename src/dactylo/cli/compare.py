"""`dactylo compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.api.compare import REPORT
from dactylo.cli import flags
from dactylo.cli.terminal import USER_ERROR, between, show_error, show_table
from dactylo.errors import counted, notes
from dactylo.text.results import MEASURES


def compare(
    context: typer.Context,
    data: flags.LabelledTable,
    out: Annotated[Path, typer.Option(help="The folder for the models and the report.")],
    backbone: Annotated[list[str], typer.Option(help="One or more, as for `train text`.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    vectors: flags.Vectors = None,
    as_json: flags.Json = False,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    multi_label: flags.MultiLabel = None,
    no_header: flags.NoHeader = False,
    delimiter: flags.Delimiter = None,
    encoding: flags.Encoding = "utf-8",
    valid: flags.Valid = None,
    valid_share: flags.ValidShare = 0.1,
    epochs: flags.Epochs = None,
    minutes: flags.Minutes = None,
    batch_size: flags.BatchSize = 32,
    lr: flags.Lr = None,
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    device: flags.Device = "auto",
) -> None:
    """Train several backbones and a TF-IDF baseline alike. A rerun goes on where it stopped."""
    own = {"backbone", "more", "as_json"}
    passed = {name: value for name, value in context.params.items() if name not in own}
    try:
        result = dactylo.compare(**passed, backbones=[*backbone, *(more or ())])
    except KeyboardInterrupt:
        notes.warning("Stopped. To go on, run it again with --resume.")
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
    measure = MEASURES[result.measure]
    print(f"On {counted(result.rows, 'held-out row')}, guessing gives {result.guessed:.3f}.")
    rows = (
        [
            model.name,
            f"{model.score:.3f}",
            between(model.interval),
            f"{model.speed:,.0f}",
            f"{model.size / 1e6:,.1f}",
            f"{model.minutes:.1f}",
        ]
        for model in result.models
    )
    show_table(["Backbone"], [measure, "95% interval", "Texts/s", "MB", "Minutes"], rows)
    print(f"The models are in {out}, and the plots in {out / REPORT}.")
