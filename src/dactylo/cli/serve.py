"""`dactylo serve`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags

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
    decoding: flags.Decoding,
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
