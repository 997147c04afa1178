"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dactylo.text.columns import TableFlags
from dactylo.training.settings import DEVICES


def _table(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Table")


def _training(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Training")


Model = Annotated[str, typer.Argument(help="A model folder, or 'builtin'.")]
ModelOut = Annotated[Path, typer.Option(help="The model folder to write.")]
LabelledTable = Annotated[Path, typer.Argument(help="A table: CSV, TSV, JSON, Parquet or xlsx.")]
Vectors = Annotated[Path | None, typer.Option(help="A GloVe text file, for scratch.")]
Report = Annotated[Path | None, typer.Option(help="An HTML file to draw the result in.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
WordsFile = Annotated[
    Path | None, typer.Option(help="A text file of words to prefer. Others can still be read.")
]
CacheFolder = Annotated[
    Path | None, typer.Option(help="Where to keep prepared clips. Default: your cache folder.")
]
HandModel = Annotated[
    Path | None, typer.Option(help="MediaPipe's hand_landmarker.task, so that none is fetched.")
]

TextColumn = Annotated[str | None, _table(help="Its name or number.", metavar="COLUMN")]
LabelColumn = Annotated[str | None, _table(help="Its name or number.", metavar="COLUMN")]
MultiLabel = Annotated[str | None, _table(help="The mark between a row's labels.", metavar="SEP")]
NoHeader = Annotated[bool, _table("--no-header", help="The first row is data.")]
Delimiter = Annotated[str | None, _table(help="One character, or 'tab'.", metavar="CHAR")]
Encoding = Annotated[str, _table(help="Such as cp1252 or utf-16.", metavar="NAME")]

Valid = Annotated[Path | None, _training(help="Data to validate on. Default: held out.")]
ValidShare = Annotated[float, _training(help="The share to hold out, or 0 for none.")]
Epochs = Annotated[int | None, _training(help="Passes over the data.")]
Minutes = Annotated[float | None, _training(help="Fit the whole schedule into this time.")]
BatchSize = Annotated[int | None, _training(help="Examples in each step.")]
Lr = Annotated[float | None, _training(help="The peak learning rate.")]
Limit = Annotated[int | None, _training(help="Use only this many shuffled examples.")]
Seed = Annotated[int, _training(help="On a CPU with --epochs, the same seed gives the same model.")]
Device = Annotated[str, _training(help=f"One of: {', '.join(DEVICES)}.")]
Resume = Annotated[bool, _training("--resume", help="Go on with an unfinished run.")]


def table_flags(context: typer.Context) -> dict[str, Any]:
    """The table flags that a command took, as keywords for the library."""
    return {
        name: value for name, value in context.params.items() if name in TableFlags.__annotations__
    }
