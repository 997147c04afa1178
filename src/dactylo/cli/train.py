"""`dactylo train`, `compare`, `ensemble` and `distill`: the commands that make models."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.api.compare import REPORT
from dactylo.api.distill import STUDENT_BATCH_SIZE
from dactylo.cli import flags
from dactylo.cli.terminal import (
    USER_ERROR,
    explain_missing_f1,
    format_baseline,
    format_interval,
    format_metrics,
    printable,
    show_error,
    show_table,
)
from dactylo.errors import logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.dataset import SUPPLEMENTAL_FILE
from dactylo.spelling.models.registry import DEFAULT_PRESET, all_presets
from dactylo.tables.options import TableOptions
from dactylo.text.config import POOLINGS
from dactylo.text.models.registry import DEFAULT_BACKBONE, MULTILINGUAL_BACKBONE, short_names
from dactylo.text.results import METRIC_NAMES
from dactylo.training.config import DEFAULT_BATCH_SIZE, WARMUP_GROWTH, TrainingArguments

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
    fold: Annotated[
        str | None, typer.Option(help="Hold out the Kth of N folds of the signers.", metavar="K/N")
    ] = None,
    cache: flags.CacheFolder = None,
    hand_model: flags.HandModel = None,
    batch_size: flags.PresetBatchSize = None,
    *,
    training: TrainingArguments,
) -> None:
    """Train a fingerspelling model."""
    with _suggesting_resume(out):
        result = dactylo.train_spelling(
            data,
            out=out,
            preset=preset,
            width=width,
            warm_up=warm_up,
            from_model=from_model,
            language=language,
            supplemental=supplemental,
            fold=fold,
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
    data: Annotated[list[Path] | None, typer.Argument(help=flags.TABLE_HELP)] = None,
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
        str | None,
        typer.Option(
            help=f"A hub name, a folder, or one of: {', '.join(short_names())}. "
            f"Default: {DEFAULT_BACKBONE}, or {MULTILINGUAL_BACKBONE} for other languages."
        ),
    ] = None,
    vectors: flags.Vectors = None,
    max_length: Annotated[
        int | None, typer.Option(help="Tokens read at once. Longer texts are read in windows.")
    ] = None,
    pooling: Annotated[
        str | None, typer.Option(help=f"{', '.join(POOLINGS)}. Default: the backbone's own.")
    ] = None,
    table: TableOptions,
    batch_size: flags.BatchSize = DEFAULT_BATCH_SIZE,
    training: TrainingArguments,
) -> None:
    """Train a text classifier on a table of texts and labels, or on the labels' names."""
    with _suggesting_resume(out):
        result = dactylo.train_text(
            data or None,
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
def _suggesting_resume(out: Path) -> Iterator[None]:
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


def compare(
    data: Annotated[Path, typer.Argument(help=flags.TABLE_HELP)],
    out: Annotated[Path, typer.Option(help="The folder for the models and the report.")],
    backbone: Annotated[list[str], typer.Option(help="One or more, as for `train text`.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    vectors: flags.Vectors = None,
    as_json: flags.Json = False,
    *,
    table: TableOptions,
    batch_size: flags.BatchSize = DEFAULT_BATCH_SIZE,
    training: TrainingArguments,
) -> None:
    """Train several backbones and a TF-IDF baseline alike. A rerun goes on where it stopped."""
    files = [each for each in more or () if Path(each).is_file()]  # no backbone is a file
    try:
        result = dactylo.compare(
            [data, *map(Path, files)],
            out=out,
            backbones=[*backbone, *(each for each in more or () if each not in files)],
            vectors=vectors,
            batch_size=batch_size,
            **training,
            **table,
        )
    except KeyboardInterrupt:
        logger.warning("Stopped. To go on, run it again with --resume.")
        raise
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        _show_comparison(result, out)
    for name, cause in result.failures.items():
        show_error(dactylo.DactyloError(f"{name} failed. {cause}"))
    if result.failures:
        raise typer.Exit(USER_ERROR)


def _show_comparison(result: dactylo.Comparison, out: Path) -> None:
    measure, is_measured = METRIC_NAMES[result.measure], result.positive_rows != 0
    print(printable(result.verdict))
    rows = (
        [
            model.name,
            f"{model.score:.3f}" if is_measured else "-",
            format_interval(model.interval) if is_measured else "-",
            f"{model.speed:,.0f}",
            f"{model.size / 1e6:,.1f}",
            "-" if model.epochs is None else str(model.epochs),
            f"{model.minutes:.1f}",
        ]
        for model in result.models
    )
    show_table(["Backbone"], [measure, "95% interval", "Texts/s", "MB", "Epochs", "Minutes"], rows)
    print(f"The models are in {out}, and the plots in {out / REPORT}.")


def ensemble(
    models: Annotated[list[str], typer.Argument(help="Text models with the same labels.")],
    out: flags.ModelOut,
    valid: Annotated[Path | None, typer.Option(help="A table to tune the thresholds on.")] = None,
    overwrite: flags.Overwrite = False,
    *,
    table: TableOptions,
) -> None:
    """Join text models into one that averages their scores."""
    result = dactylo.ensemble(models, out=out, valid=valid, overwrite=overwrite, **table)
    print(f"Wrote {result.folder}, an ensemble of {printable(', '.join(result.members))}.")
    if scored := result.validation:
        scores = format_metrics(vars(scored), scored.intervals, scored.positive_rows)
        print(f"On {valid}: {scores}.")
        explain_missing_f1(scored.positive_rows)


def distill(
    model: Annotated[str, typer.Argument(help="The teacher: a text model's folder.")],
    data: Annotated[
        list[Path] | None, typer.Argument(help="A table of texts, with labels or without.")
    ] = None,
    *,
    out: flags.ModelOut,
    unlabelled: flags.Unlabelled = None,
    table: TableOptions,
    batch_size: flags.BatchSize = STUDENT_BATCH_SIZE,
    training: TrainingArguments,
) -> None:
    """Train a small, fast student of a text model."""
    with _suggesting_resume(out):
        result = dactylo.distill(
            model,
            data or None,
            out=out,
            unlabelled=unlabelled,
            batch_size=batch_size,
            **training,
            **table,
        )
    _show_student(result)


def _show_student(result: dactylo.Distillation) -> None:
    if result.agreement is None:
        compared = "No row was held out, so it has no score and keeps the teacher's thresholds."
    elif result.student.score is None:
        compared = f"The {pluralize(result.rows, 'held-out text')} had no labels to score it on."
    else:
        compared = f"On {pluralize(result.rows, 'held-out row')}:"
    print(f"Wrote {result.folder}. {compared}")
    own_agreement = None if result.agreement is None else 1.0
    models = (
        ("Student", result.student, result.agreement),
        ("Teacher", result.teacher, own_agreement),
    )
    rows = (
        [
            name,
            "-" if model.score is None or result.positive_rows == 0 else f"{model.score:.3f}",
            "-" if agreement is None else f"{agreement:.1%}",
            f"{model.speed:,.0f}",
            f"{model.size / 1e6:,.1f}",
        ]
        for name, model, agreement in models
    )
    show_table(["Model"], [METRIC_NAMES[result.measure], "Agreement", "Rows a second", "MB"], rows)
    explain_missing_f1(result.positive_rows)
