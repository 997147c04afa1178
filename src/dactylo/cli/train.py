"""`dactylo train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import explain_missing_f1, format_baseline, format_metrics, printable
from dactylo.errors import logger
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.dataset import SUPPLEMENTAL_FILE
from dactylo.spelling.models.registry import DEFAULT_PRESET, all_presets
from dactylo.text.config import POOLINGS
from dactylo.text.models.registry import DEFAULT_BACKBONE, short_names
from dactylo.training.config import DEFAULT_BATCH_SIZE
from dactylo.training.schedule import WARMUP_GROWTH

_LETTERS_PER_LINE = 8


def spelling(
    data: Annotated[
        Path, typer.Argument(help="A data set, a folder of LETTER/*.jpg, or a handshapes file.")
    ],
    out: flags.ModelOut,
    preset: Annotated[
        str | None,
        typer.Option(help=f"One of: {', '.join(all_presets())}. Default: {DEFAULT_PRESET}."),
    ] = None,
    width: Annotated[int | None, typer.Option(help="Make the preset narrower or wider.")] = None,
    warm_up: Annotated[
        str | None, typer.Option(help=f"How seq2seq's rate rises: {' or '.join(WARMUP_GROWTH)}.")
    ] = None,
    from_model: Annotated[
        str | None, typer.Option("--from", help="Start from this model folder, or 'builtin'.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="The prior that the model will read with: en or none.")
    ] = None,
    supplemental: Annotated[
        bool, typer.Option("--supplemental", help=f"Also train on {SUPPLEMENTAL_FILE}.")
    ] = False,
    cache: flags.CacheFolder = None,
    hand_model: flags.HandModel = None,
    batch_size: flags.PresetBatchSize = None,
    *,
    training: flags.Training,
) -> None:
    """Train a fingerspelling model."""
    with suggesting_resume(out):
        result = dactylo.train_spelling(
            data,
            out=out,
            preset=preset,
            width=width,
            warm_up=warm_up,
            from_model=from_model,
            language=language,
            supplemental=supplemental,
            cache=cache,
            hand_model=hand_model,
            batch_size=batch_size,
            **training,
        )
    _show(result)
    if result.by_character and result.writes:
        _show_letters(result.by_character)
    if from_model and result.validation and result.writes:
        before, after = result.history[0].validation["score"], result.validation["score"]
        print(f"On the held-out clips it scored {before:.3f} before, and {after:.3f} after.")


def text(
    data: Annotated[Path | None, typer.Argument(help=flags.TABLE_HELP)] = None,
    *,
    out: flags.ModelOut,
    labels: Annotated[
        Path | None, typer.Option(help="One label a line, or a table of label and description.")
    ] = None,
    unlabelled: flags.Unlabelled = None,
    from_model: Annotated[
        str | None, typer.Option("--from", help="Go on from this model, and keep its labels.")
    ] = None,
    backbone: Annotated[
        str, typer.Option(help=f"A hub name, a folder, or one of: {', '.join(short_names())}.")
    ] = DEFAULT_BACKBONE,
    vectors: flags.Vectors = None,
    max_length: Annotated[
        int | None, typer.Option(help="Tokens read at once. Longer texts are read in windows.")
    ] = None,
    pooling: Annotated[
        str | None, typer.Option(help=f"{', '.join(POOLINGS)}. Default: the backbone's own.")
    ] = None,
    table: flags.Table,
    batch_size: flags.BatchSize = DEFAULT_BATCH_SIZE,
    training: flags.Training,
) -> None:
    """Train a text classifier on a table of texts and labels, or on the labels' names."""
    with suggesting_resume(out):
        result = dactylo.train_text(
            data,
            out=out,
            labels=labels,
            unlabelled=unlabelled,
            from_model=from_model,
            backbone=backbone,
            vectors=vectors,
            max_length=max_length,
            pooling=pooling,
            batch_size=batch_size,
            **training,
            **table,
        )
    _show(result)


@contextmanager
def suggesting_resume(out: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        if ModelFolder(out).checkpoint.is_file():
            logger.warning("Stopped. To go on from the last checkpoint, add --resume.")
        raise


def _show(result: dactylo.TrainingResult) -> None:
    epochs = len(result.history) - 1
    kept = f"epoch {result.best.epoch} of {epochs}" if epochs else "a head on the frozen backbone"
    if result.writes:
        print(f"Wrote {result.folder}: {kept}, {_describe_validation(result)}.")
        explain_missing_f1(result.positive_rows)


def _show_letters(scores: dict[str, float]) -> None:
    print("Each letter's score, the weakest first:")
    cells = [f"{printable(c)} {scores[c]:.2f}" for c in sorted(scores, key=scores.__getitem__)]
    for start in range(0, len(cells), _LETTERS_PER_LINE):
        print("  " + "   ".join(cells[start : start + _LETTERS_PER_LINE]))


def _describe_validation(result: dactylo.TrainingResult) -> str:
    if not (metrics := result.validation):
        return "no validation"
    described = f"validation {format_metrics(metrics, result.intervals, result.positive_rows)}"
    if "accuracy" not in metrics:
        return described
    guessed = format_baseline(
        metrics["baseline_macro_f1"], metrics["baseline_accuracy"], result.positive_rows
    )
    return f"{described}.\nAlways guessing the commonest label gives {guessed}"
