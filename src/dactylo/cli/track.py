"""`dactylo track`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli.flags import HandModel
from dactylo.cli.terminal import going_on_after_errors


def track(
    inputs: Annotated[list[Path], typer.Argument(help="Videos, photos, or folders of them.")],
    out: Annotated[
        Path, typer.Option(help="A data set folder for videos, or a .parquet file for photos.")
    ],
    hand_model: HandModel = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what is at --out.")
    ] = False,
) -> None:
    """Save the hand landmarks of videos or photos, without the pictures."""
    with going_on_after_errors() as on_error:
        dactylo.track(
            inputs, out=out, hand_model=hand_model, overwrite=overwrite, on_error=on_error
        )
