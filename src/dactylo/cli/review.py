"""`dactylo review`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.api.review import DEFAULT_ROWS
from dactylo.cli import flags
from dactylo.errors import pluralize
from dactylo.training.config import DEFAULT_DEVICE, DEVICES


def review(
    data: Annotated[Path, typer.Argument(help="A table of texts. Any of its labels may be blank.")],
    output: Annotated[Path, typer.Option(help="The table to write the chosen rows to.")],
    model: Annotated[
        str | None, typer.Option(help="A model that suggests labels for the unlabelled rows.")
    ] = None,
    rows: Annotated[int, typer.Option(help="The most rows to write.")] = DEFAULT_ROWS,
    backbone: Annotated[
        str | None, typer.Option(help="What reads the texts. Default: the model's, or minilm.")
    ] = None,
    device: Annotated[str, typer.Option(help=f"One of: {', '.join(DEVICES)}.")] = DEFAULT_DEVICE,
    *,
    table: flags.Table,
) -> None:
    """Write the rows that most need a person: suspect labels, and doubtful unlabelled texts."""
    items = dactylo.review(
        data, output=output, model=model, rows=rows, backbone=backbone, device=device, **table
    )
    suspect = sum(item.reason == "suspect" for item in items)
    print(
        f"Wrote {pluralize(len(items), 'row')} to {output}: {suspect:,} with a suspect label, "
        f"and {len(items) - suspect:,} unlabelled."
    )
