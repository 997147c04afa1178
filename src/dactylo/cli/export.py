"""`dactylo export`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags


def export(
    model: flags.Model,
    out: Annotated[Path, typer.Option(help="The file to write, or for onnx a model folder.")],
    format: Annotated[str, typer.Option(help="onnx, tflite or kaggle.")] = "onnx",
    precision: Annotated[
        str | None,
        typer.Option(help="fp32, fp16 or int8. Default: fp32, or with --slim as stored."),
    ] = None,
    slim: Annotated[
        bool, typer.Option("--slim", help="Write only what inference needs: no weights or report.")
    ] = False,
    valid: Annotated[Path | None, typer.Option(help="A table to tune the thresholds on.")] = None,
    overwrite: flags.Overwrite = False,
    *,
    table: flags.Table,
) -> None:
    """Export a model to ONNX, to TFLite or as a Kaggle submission, checked against its weights."""
    result = dactylo.export(
        model,
        out=out,
        format=format,
        precision=precision,
        valid=valid,
        slim=slim,
        overwrite=overwrite,
        **table,
    )
    difference = result.difference
    if format == "onnx" and slim and not precision:
        check = "It is the stored graph."
    elif format == "onnx":
        check = f"It agrees with the model to within {difference:.1g}."
    else:
        ties = f", but for {difference:.0%} on which the model is torn between two texts"
        check = f"It gives the model's own text on every test clip{ties if difference else ''}."
    scored = f" It scores {result.validation['score']:.3f} on {valid}." if valid else ""
    print(f"Wrote {result.path}: {result.precision}, {result.size / 1e6:.1f} MB. {check}{scored}")
