"""The `dactylo` command. Each subcommand parses, calls the library, and prints."""

import sys
from typing import Annotated

import typer

from dactylo.cli.deploy import export, serve
from dactylo.cli.evaluate import evaluate
from dactylo.cli.flags import Command, Group, expand_groups
from dactylo.cli.inspect import inspect
from dactylo.cli.spelling import compose, track, transcribe
from dactylo.cli.terminal import (
    expand_wildcards,
    prepare_streams,
    stop_as_on_ctrl_c,
    with_error_handling,
)
from dactylo.cli.text import classify, review
from dactylo.cli.train import compare, distill, ensemble, spelling, text

app = typer.Typer(
    cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
train = typer.Typer(cls=Group, no_args_is_help=True, help="Train a model.")
for command in (
    transcribe,
    track,
    classify,
    evaluate,
    review,
    compare,
    ensemble,
    distill,
    export,
    inspect,
    compose,
    serve,
):
    app.command(cls=Command)(with_error_handling(expand_groups(command)))
for task in spelling, text:
    train.command(cls=Command)(with_error_handling(expand_groups(task)))
app.add_typer(train, name="train")


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(version("dactylo"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Read ASL fingerspelling and classify text, on your own device."""


def main() -> None:
    prepare_streams()
    stop_as_on_ctrl_c()
    arguments = expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
    app(arguments, prog_name="dactylo")
