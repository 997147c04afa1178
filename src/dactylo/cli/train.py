"""`dactylo train`. The flags are named as the library's arguments are, and passed on whole."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.cli import flags
from dactylo.cli.terminal import headline
from dactylo.errors import notes
from dactylo.modeldir import ModelFolder
from dactylo.spelling.presets import PRESETS, WARM_UPS
from dactylo.spelling.read.dataset import SUPPLEMENTAL_FILE
from dactylo.text.architectures import POOLINGS, SHORT_NAMES


def spelling(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A data set folder, or a handshapes Parquet file.")],
    out: flags.ModelOut,
    preset: Annotated[
        str | None, typer.Option(help=f"One of: {', '.join(PRESETS)}. Default: small.")
    ] = None,
    width: Annotated[int | None, typer.Option(help="Make the preset narrower or wider.")] = None,
    warm_up: Annotated[
        str | None, typer.Option(help=f"How seq2seq's rate rises: {' or '.join(WARM_UPS)}.")
    ] = None,
    from_model: Annotated[
        str | None, typer.Option("--from", help="Start from this model folder, or 'builtin'.")
    ] = None,
    supplemental: Annotated[
        bool, typer.Option("--supplemental", help=f"Also train on {SUPPLEMENTAL_FILE}.")
    ] = False,
    cache: flags.CacheFolder = None,
    hand_model: flags.HandModel = None,
    valid: flags.Valid = None,
    valid_share: flags.ValidShare = 0.1,
    epochs: flags.Epochs = None,
    minutes: flags.Minutes = None,
    batch_size: flags.BatchSize = None,
    lr: flags.Lr = None,
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    device: flags.Device = "auto",
) -> None:
    """Train a fingerspelling model."""
    result = _train(dactylo.train_spelling, context, out)
    if from_model and result.validation and result.writes:
        before, after = result.history[0].validation["score"], result.validation["score"]
        print(f"On the held-out clips it scored {before:.3f} before, and {after:.3f} after.")


def text(
    context: typer.Context,
    data: flags.LabelledTable,
    out: flags.ModelOut,
    backbone: Annotated[
        str, typer.Option(help=f"A hub name, a folder, or one of: {', '.join(SHORT_NAMES)}.")
    ] = "minilm",
    vectors: flags.Vectors = None,
    max_length: Annotated[
        int | None, typer.Option(help="Tokens read at once. Longer texts are read in windows.")
    ] = None,
    pooling: Annotated[
        str | None, typer.Option(help=f"{', '.join(POOLINGS)}. Default: the backbone's own.")
    ] = None,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    multi_label: flags.MultiLabel = None,
    no_header: flags.NoHeader = False,
    delimiter: flags.Delimiter = None,
    encoding: flags.Encoding = "utf-8",
    valid: flags.Valid = None,
    valid_share: flags.ValidShare = 0.1,
    epochs: flags.Epochs = None,
    minutes: flags.Minutes = None,
    batch_size: flags.BatchSize = 32,
    lr: flags.Lr = None,
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    device: flags.Device = "auto",
) -> None:
    """Train a text classifier on a table of texts and labels."""
    _train(dactylo.train_text, context, out)


def _train(
    train: Callable[..., dactylo.TrainingResult], context: typer.Context, out: Path
) -> dactylo.TrainingResult:
    try:
        result = train(**context.params)
    except (KeyboardInterrupt, OSError):
        if ModelFolder(out).checkpoint.is_file():
            notes.warning("Stopped. To go on from the last checkpoint, add --resume.")
        raise
    kept = f"epoch {result.best.epoch} of {len(result.history) - 1}"
    if result.writes:
        print(f"Wrote {result.folder}: {kept}, {_described(result)}.")
    return result


def _described(result: dactylo.TrainingResult) -> str:
    if not (figures := result.validation):
        return "no validation"
    described = f"validation {headline(figures, result.intervals)}"
    if "accuracy" not in figures:
        return described
    return (
        f"{described}.\nAlways guessing the commonest label gives "
        f"macro-F1 {figures['baseline_macro_f1']:.3f}, accuracy {figures['baseline_accuracy']:.3f}"
    )
