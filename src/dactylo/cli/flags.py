"""The flags that several commands share, and the groups that they come in."""

import functools
import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_args, get_type_hints, is_typeddict

import typer

import dactylo
from dactylo.tables.options import TableOptions
from dactylo.text.deciding import DecidingOptions
from dactylo.training.config import DEVICES

_FLAG_NAMES = {
    "from_model": "from",
    "with_model": "with",
    "backbones": "backbone",
    "source": "attention",
}
"""The library's arguments whose flags have another name."""


def _table_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Table")


def _decoding_option(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Decoding")


def _deciding_option(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Deciding")


def _training_option(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Training")


TABLE_HELP = "A table: CSV, TSV, JSON, Parquet, xlsx, fastText or folders."

Model = Annotated[str, typer.Argument(help="A model folder, or 'builtin'.")]
ModelOut = Annotated[Path, typer.Option(help="The model folder to write.")]
LabelledTable = Annotated[Path, typer.Argument(help=TABLE_HELP)]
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

BatchSize = Annotated[int, _training_option(help="Examples in each step.")]
PresetBatchSize = Annotated[int | None, _training_option(help="Examples in each step.")]


class TableFlags(TypedDict):
    text_column: Annotated[
        list[str] | None,
        _table_option(help="Its name or number. Repeat it to join several.", metavar="COLUMN"),
    ]
    label_column: Annotated[
        list[str] | None,
        _table_option(help="Its name or number. Repeat it for 0/1 columns.", metavar="COLUMN"),
    ]
    multi_label: Annotated[
        str | None, _table_option(help="The mark between a row's labels.", metavar="SEP")
    ]
    single_label: Annotated[
        bool, _table_option("--single-label", help="A row has one label, even with a comma in it.")
    ]
    no_header: Annotated[bool, _table_option("--no-header", help="The first row is data.")]
    delimiter: Annotated[str | None, _table_option(help="One character, or 'tab'.", metavar="CHAR")]
    quote: Annotated[
        str | None, _table_option(help="The mark around a cell, or 'none'.", metavar="CHAR")
    ]
    encoding: Annotated[str, _table_option(help="Such as cp1252 or utf-16.", metavar="NAME")]
    sheet: Annotated[
        str | None, _table_option(help="A workbook's sheet, by name or number.", metavar="NAME")
    ]


class DecodingFlags(TypedDict):
    language: Annotated[
        str | None, _decoding_option(help="The prior: en or none. Default: the model's own.")
    ]
    words: Annotated[
        Path | None,
        _decoding_option(help="A text file of words to prefer. Others can still be read."),
    ]
    only_words: Annotated[
        bool, _decoding_option("--only-words", help="Read each phrase as one line of --words.")
    ]
    characters: Annotated[str, _decoding_option(help="What to read: letters, digits or all.")]


class DecidingFlags(TypedDict):
    threshold: Annotated[
        float | None, _deciding_option(help="The score from which a label is given.")
    ]
    target_precision: Annotated[
        float | None,
        _deciding_option(help="Give only labels that are right this often, as in 0.98."),
    ]
    reject_unfamiliar: Annotated[
        bool, _deciding_option("--reject-unfamiliar", help="Turn down texts that fit no label.")
    ]


class TrainingFlags(TypedDict):
    valid: Annotated[Path | None, _training_option(help="Data to validate on. Default: held out.")]
    valid_share: Annotated[float, _training_option(help="The share to hold out, or 0 for none.")]
    epochs: Annotated[int | None, _training_option(help="Passes over the data.")]
    minutes: Annotated[
        float | None, _training_option(help="Fit the whole schedule into this time.")
    ]
    lr: Annotated[float | None, _training_option(help="The peak learning rate.")]
    limit: Annotated[int | None, _training_option(help="Use only this many shuffled examples.")]
    seed: Annotated[
        int, _training_option(help="On a CPU with --epochs, the same seed gives the same model.")
    ]
    resume: Annotated[bool, _training_option("--resume", help="Go on with an unfinished run.")]
    overwrite: Overwrite
    device: Annotated[str, _training_option(help=f"One of: {', '.join(DEVICES)}.")]


# A group is a TypedDict of flags, with the library's function or class that has their defaults.
Table = Annotated[TableFlags, TableOptions]
Decoding = Annotated[DecodingFlags, dactylo.serve]
Deciding = Annotated[DecidingFlags, DecidingOptions]
Training = Annotated[TrainingFlags, dactylo.train_text]


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer one flag for each key of a group, and pass the command the group as one dict.

    The command passes it on with `**`, which mypy checks against the library's signature.
    """
    parameters: list[Parameter] = []
    groups: dict[str, list[str]] = {}
    for name, parameter in signature(command).parameters.items():
        annotated = get_args(parameter.annotation)
        if not (annotated and is_typeddict(annotated[0])):
            parameters.append(parameter)
            continue
        flags = get_type_hints(annotated[0], include_extras=True)
        defaults = signature(annotated[1]).parameters
        groups[name] = list(flags)
        parameters += [
            parameter.replace(name=key, annotation=flags[key], default=defaults[key].default)
            for key in flags
        ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        grouped = {name: {key: values.pop(key) for key in keys} for name, keys in groups.items()}
        command(**values, **grouped)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def as_flag(name: str, value: object) -> str:
    """Write one of the library's arguments as its flag, quoted so that any shell takes it."""
    flag = "--" + _FLAG_NAMES.get(name, name).replace("_", "-")
    if value is None or value is True:
        return flag
    return f"{flag} {value}" if re.fullmatch(r"[\w.:/+-]+", str(value)) else f'{flag} "{value}"'
