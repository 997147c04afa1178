"""The flags that several commands share, and those made from the library's groups of options."""

import functools
import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, is_typeddict

import typer
from typer.core import TyperCommand, TyperGroup

from dactylo.options import options_of
from dactylo.runtime import DEVICES

_FLAG_NAMES = {
    "from_model": "from",
    "with_model": "with",
    "backbones": "backbone",
    "source": "attention",
    "overrides": "set",
}
"""The library's arguments whose flags have another name."""
PATTERN_FLAGS = {"--valid", "--unlabelled"}
"""The flags that take several files as one pattern, which the library expands."""


TABLE_HELP = "A table, in one file or several: CSV, JSON, Parquet, Arrow, xlsx or folders."

Model = Annotated[str, typer.Argument(help="A model folder, hf://OWNER/NAME or 'builtin'.")]
ModelOut = Annotated[Path, typer.Option(help="The model folder to write.")]
Unlabelled = Annotated[Path | None, typer.Option(help="More texts, without labels.")]
Vectors = Annotated[Path | None, typer.Option(help="A GloVe text file, for scratch.")]
Report = Annotated[Path | None, typer.Option(help="An HTML file to draw the result in.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
CacheFolder = Annotated[
    Path | None, typer.Option(help="Where to keep prepared clips. Default: your cache folder.")
]
HandModel = Annotated[
    Path | None, typer.Option(help="MediaPipe's hand_landmarker.task, so that none is fetched.")
]

Device = Annotated[str, typer.Option(help=f"For a text model, one of: {', '.join(DEVICES)}.")]

_BATCH_SIZE = typer.Option(help="Examples in each step.", rich_help_panel="Training")
BatchSize = Annotated[int, _BATCH_SIZE]
PresetBatchSize = Annotated[int | None, _BATCH_SIZE]


class Command(TyperCommand):
    """Lists a switch without a value. typer would write `<bool>` after it, and then refuse one."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_switch_values(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse `DATA --valid *.csv`, where the shell hands all files but one to DATA."""
        words, rest = list(args), super().parse_args(ctx, args)
        data = ctx.params.get("data") or []
        tables = list(map(Path, data if isinstance(data, list | tuple) else [data]))
        tables += filter(Path.is_file, map(Path, ctx.params.get("more") or ()))  # of `compare`
        for flag, value, following in zip(words, words[1:], words[2:], strict=False):
            if flag in PATTERN_FLAGS and tables[1:] and Path(following) in tables:
                ctx.fail(
                    f"{flag} takes only {value}, so {following} would be trained on. For several "
                    f'files, give it a folder, or a pattern in quotes: {flag} "held-out/*.csv". '
                    "Name the files to train on first."
                )
        return rest


class Group(TyperGroup):
    """The same, for a command that has subcommands."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_switch_values(super().get_params(ctx))


def _without_switch_values(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer one flag for each key of a group, and pass the command the group as one dict.

    The command passes it on with `**`, which mypy checks against the library's signature.
    """
    parameters: list[Parameter] = []
    groups: dict[str, type] = {}
    for name, parameter in signature(command).parameters.items():
        if is_typeddict(group := parameter.annotation):
            groups[name] = group
            parameters += [_as_parameter(group, key) for key in options_of(group)]
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        grouped = {name: _take(group, values) for name, group in groups.items()}
        command(**values, **grouped)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _take(group: type, values: dict[str, Any]) -> dict[str, Any]:
    """Remove a group's flags from `values`, and return them as the library takes them."""
    taken = {}
    for name, (_, option) in options_of(group).items():
        value = values.pop(name)
        taken[name] = option.parse_flag(value) if option.parse_flag and value else value
    return taken


def _as_parameter(group: type, name: str) -> Parameter:
    kind, option = options_of(group)[name]
    panel = re.sub("Options|Arguments", "", group.__name__)
    flag = typer.Option(
        as_flag(name, None), help=option.help, metavar=option.metavar, rich_help_panel=panel
    )
    annotation: object = Annotated[option.flag_type or kind, flag]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation)


def as_flag(name: str, value: object) -> str:
    """Write one of the library's arguments as its flag, quoted so that any shell takes it."""
    flag = "--" + _FLAG_NAMES.get(name, name).replace("_", "-")
    if value is None or value is True:
        return flag
    return f"{flag} {value}" if re.fullmatch(r"[\w.:/+-]+", str(value)) else f'{flag} "{value}"'
