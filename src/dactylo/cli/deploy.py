"""`dactylo export` and `serve`: the commands that put a model to use."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.api.export import FORMATS
from dactylo.cli import flags
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.tables.options import TableOptions


def export(
    model: flags.Model,
    out: Annotated[Path, typer.Option(help="The file or folder to write.")],
    format: Annotated[str, typer.Option(help=f"One of: {', '.join(FORMATS)}.")] = "onnx",
    precision: Annotated[
        str | None,
        typer.Option(help="fp32, fp16 or int8. Default: fp32, or for --slim and web as stored."),
    ] = None,
    slim: Annotated[
        bool, typer.Option("--slim", help="Write only what inference needs, and a model card.")
    ] = False,
    valid: Annotated[Path | None, typer.Option(help="A table to tune the thresholds on.")] = None,
    with_model: Annotated[
        str | None, typer.Option("--with", help="For web: a model of the other task to add.")
    ] = None,
    hand_model: flags.HandModel = None,
    overwrite: flags.Overwrite = False,
    *,
    table: TableOptions,
) -> None:
    """Export a model to ONNX, TFLite, a Kaggle submission, a site or sentence-transformers."""
    result = dactylo.export(
        model,
        out=out,
        format=format,
        precision=precision,
        valid=valid,
        slim=slim,
        with_model=with_model,
        hand_model=hand_model,
        overwrite=overwrite,
        **table,
    )
    difference = result.difference
    if not precision and (format == "web" or (format == "onnx" and slim)):
        check = "It is the stored graph."
    elif format not in {"tflite", "kaggle"}:
        check = f"It agrees with the model to within {difference:.1g}."
    else:
        ties = f", but for {difference:.0%} on which the model is torn between two texts"
        check = f"It gives the model's own text on every test clip{ties if difference else ''}."
    scored = f" It scores {result.validation['score']:.3f} on {valid}." if valid else ""
    graph = f"{result.precision}, {result.size / 1e6:.1f} MB. {check}{scored}"
    if format != "web":
        print(f"Wrote {result.path}: {graph}")
        return
    print(f"Wrote {result.path}: a site of {result.site_size / 1e6:.1f} MB. Its model is {graph}")
    print(
        f"To try it, run: python -m http.server --bind 127.0.0.1 {flags.as_flag('directory', out)}"
    )


_RECORDINGS = Path("recordings")


def serve(
    models: Annotated[
        list[str] | None, typer.Argument(help="Model folders of either task. Default: builtin.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="With 0, any free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="DACTYLO_TOKEN", help="A secret that clients must give.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A site that may call the API. Repeat it."),
    ] = None,
    recordings: Annotated[Path, typer.Option(help="Where the page saves takes.")] = _RECORDINGS,
    browser: Annotated[bool, typer.Option(help="Open the page, if run in a terminal.")] = True,
    hand_model: flags.HandModel = None,
    *,
    decoding: DecodingOptions,
) -> None:
    """Serve the live page and the HTTP API, until Ctrl-C."""

    def ready(address: str) -> None:
        print(f"dactylo is at {address}", flush=True)
        if browser and sys.stdout.isatty():
            typer.launch(address)

    dactylo.serve(
        models or (),
        host=host,
        port=port,
        token=token,
        allow_origin=allow_origin or (),
        recordings=recordings,
        hand_model=hand_model,
        ready=ready,
        **decoding,
    )
