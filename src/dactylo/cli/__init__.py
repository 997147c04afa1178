"""The `dactylo` command. Each subcommand parses, calls the library, and prints."""

import sys
from typing import Annotated

import typer

from dactylo.cli.classify import classify
from dactylo.cli.compare import compare
from dactylo.cli.compose import compose
from dactylo.cli.distill import distill
from dactylo.cli.ensemble import ensemble
from dactylo.cli.evaluate import evaluate
from dactylo.cli.export import export
from dactylo.cli.flags import expand_groups
from dactylo.cli.inspect import inspect
from dactylo.cli.review import review
from dactylo.cli.serve import serve
from dactylo.cli.signals import stop_as_on_ctrl_c
from dactylo.cli.terminal import prepare_streams, with_error_handling
from dactylo.cli.track import track
from dactylo.cli.train import spelling, text
from dactylo.cli.transcribe import transcribe
from dactylo.cli.wildcards import expand_wildcards

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
train = typer.Typer(no_args_is_help=True, help="Train a model.")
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
    app.command()(with_error_handling(expand_groups(command)))
for task in spelling, text:
    train.command()(with_error_handling(expand_groups(task)))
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
