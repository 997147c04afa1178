"""`dactylo inspect`."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import printable, show_table
from dactylo.errors import abbreviate, pluralize
from dactylo.spelling.data.survey import Spread

_LABELS_SHOWN = 12
_RAREST_SHOWN = 5


def inspect(
    source: Annotated[str, typer.Argument(help="A model folder, 'builtin', or a data set folder.")],
    as_json: flags.Json = False,
    cache: flags.CacheFolder = None,
    attention: Annotated[
        str | None, typer.Option(help="Draw a model's attention over this text or clip.")
    ] = None,
    id: Annotated[
        str | None, typer.Option(help="Of several clips, draw the one with this id.")
    ] = None,
    row: Annotated[int | None, typer.Option(help="Or the one in this row, from 1.")] = None,
    report: flags.Report = None,
    hand_model: flags.HandModel = None,
) -> None:
    """Describe a model, or a fingerspelling data set and what is wrong with it."""
    if (attention is None) != (report is None):
        raise dactylo.DactyloError("--attention INPUT and --report FILE go together. Give both.")
    if attention is None and (id, row) != (None, None):
        raise dactylo.DactyloError(
            "--id and --row choose the clip of --attention INPUT. Give that."
        )
    if attention is not None:
        dactylo.inspect_attention(
            source, attention, id=id, row=row, report=report, hand_model=hand_model
        )
        if not as_json:
            print(f"Wrote {report}.")
            return
    info = dactylo.inspect(source, cache=cache, hand_model=hand_model)
    if as_json:
        print(json.dumps({"task": "spelling"} | asdict(info)))
    elif isinstance(info, dactylo.ModelInfo):
        _show_model(info)
    else:
        _show_data(info)


def _show_model(info: dactylo.ModelInfo) -> None:
    size = f"{info.size / 1e6:,.1f} MB in {info.precision}"
    parameters = info.parameters
    weights = f"of {pluralize(parameters, 'parameter')}" if parameters else "that has no weights"
    print(f"A {info.task} model {weights}, {size}.\n")
    if info.task == "text":
        classes = abbreviate(info.classes, _LABELS_SHOWN)
    else:
        classes = repr("".join(info.classes))
    _show_facts(
        Architecture=_format_values(info.architecture),
        Reads=classes,
        Training=_format_values(info.training | (info.training.get("overrides") or {})),
        Validation=_format_values(info.validation) or "none",
    )
    if not parameters:
        return
    rows = (
        [
            layer.name,
            _largest_shape(layer),
            f"{layer.parameters:,}",
            f"{layer.parameters / parameters:.1%}",
        ]
        for layer in info.layers
    )
    show_table(["Layer", "Largest weight"], ["Parameters", "Share"], rows)


def _show_data(info: dactylo.DataSetInfo) -> None:
    signers = f", by {pluralize(info.signers, 'signer')}" if info.signers else ""
    print(f"{pluralize(info.clips, 'clip')} in {pluralize(info.files, 'file')}{signers}.\n")
    rarest = sorted(info.characters, key=info.characters.__getitem__)[:_RAREST_SHOWN]
    _show_facts(
        Frames=f"{_format_spread(info.frames)}; {info.empty_frames:.0%} have no hand",
        Phrases=_format_spread(info.phrase_length),
        Hands=_format_values(info.handedness),
        Body=f"{pluralize(info.with_body, 'clip')} with lips and arms",
        Characters=repr("".join(info.characters)),
        Rarest=_format_values({repr(char): info.characters[char] for char in rarest}),
        Unused=repr(info.unused_characters) if info.unused_characters else "none",
    )
    print("\nWhat is wrong:" if info.problems else "\nNothing wrong was found.")
    for problem in info.problems:
        print(f"  {printable(str(problem))}")


def _show_facts(**facts: str) -> None:
    for name, fact in facts.items():
        print(f"{name:<14}{printable(fact)}")


def _format_values(values: Mapping[str, Any]) -> str:
    """Format the scalar values. Nested ones, such as a backbone's config, are left to --json."""
    scalars = {k: v for k, v in values.items() if isinstance(v, str | int | float)}
    return ", ".join(
        f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in scalars.items()
    )


def _largest_shape(layer: dactylo.Layer) -> str:
    return " x ".join(map(str, max(layer.shapes.values(), key=math.prod)))


def _format_spread(spread: Spread | None) -> str:
    if not spread:
        return "none"
    middle = f"median {spread.median:,.0f}, mean {spread.mean:,.1f}"
    return f"{spread.least:,} to {spread.most:,} long, {middle}"
