"""`dactylo evaluate`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli.terminal import HandModel, Json, WordsFile
from dactylo.errors import counted

_MISREADINGS_SHOWN = 10


def evaluate(
    model: Annotated[str, typer.Argument(help="A model folder, or 'builtin'.")],
    data: Annotated[Path, typer.Argument(help="A data set folder.")],
    as_json: Json = False,
    words: WordsFile = None,
    hand_model: HandModel = None,
) -> None:
    """Score a model on clips whose phrases are known."""
    result = dactylo.evaluate(dactylo.load(model, hand_model=hand_model), data, words=words)
    if as_json:
        figures = {name: value for name, value in asdict(result).items() if name != "predictions"}
        print(json.dumps({"task": "spelling"} | figures))
    else:
        _show(result)


def _show(result: dactylo.Evaluation) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"Score {result.score:.3f} on {counted(result.clips, 'clip')} and "
        f"{counted(result.characters, 'character')}. {result.exact:.0%} of clips are exact."
    )
    if result.by_signer:
        clips = Counter(each.signer for each in result.predictions)
        numbers = Column("Clips", justify="right"), Column("Score", justify="right")
        signers = Table("Signer", *numbers, box=box.SIMPLE_HEAD)
        for signer, score in result.by_signer.items():
            signers.add_row(signer, f"{clips[signer]:,}", f"{score:.3f}")
        console.print(signers)

    wrong = sorted(
        (each for each in result.predictions if each.distance), key=lambda e: -e.distance
    )
    if wrong:
        console.print(f"The worst of {counted(len(wrong), 'misread clip')}:")
        worst = Table("Clip", "Phrase", "Read as", box=box.SIMPLE_HEAD)
        for each in wrong[:_MISREADINGS_SHOWN]:
            worst.add_row("" if each.id is None else str(each.id), each.phrase, each.text)
        console.print(worst)
