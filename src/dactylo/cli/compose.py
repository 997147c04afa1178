"""`dactylo compose`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo


def compose(
    out: Annotated[Path, typer.Option(help="The data set folder to write.")],
    handshapes: Annotated[
        Path | None, typer.Argument(help="A Parquet file of handshapes. Default: average ones.")
    ] = None,
    clips: Annotated[
        int | None, typer.Option(help="How many. Default: one a phrase, or 1,000.")
    ] = None,
    phrases: Annotated[
        Path | None, typer.Option(help="A text file, one phrase a line. Default: random ones.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same clips.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Write into a folder that is not empty.")
    ] = False,
) -> None:
    """String single handshapes into synthetic clips with known text."""
    dactylo.compose(
        handshapes, out=out, clips=clips, phrases=phrases, seed=seed, overwrite=overwrite
    )
