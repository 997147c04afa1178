"""Training a model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from dactylo.api.report import report_on
from dactylo.errors import DactyloError, require_extra, require_file
from dactylo.modeldir import ModelFolder
from dactylo.spelling.manifest import SpellingManifest, find_model
from dactylo.spelling.presets import WARM_UPS, adapting, preset_named
from dactylo.spelling.read.cache import Cache
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.text.architectures import POOLINGS, SHORT_NAMES, ModelOptions
from dactylo.text.columns import TableFlags, TableOptions
from dactylo.text.data import TrainingData, load_data
from dactylo.text.manifest import SHORTEST_WINDOW
from dactylo.text.results import TextEvaluation
from dactylo.training.settings import Request, TrainingResult


def train_spelling(
    data: str | Path,
    *,
    out: str | Path,
    preset: str = "small",
    width: int | None = None,
    warm_up: str | None = None,
    from_model: str | Path | None = None,
    cache: str | Path | None = None,
    valid: str | Path | None = None,
    valid_share: float = 0.1,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a fingerspelling model on a data set folder or a handshapes file, into `out`.

    The arguments are the flags of `dactylo train spelling`, which `docs/training.md` explains.
    """
    recipe, start = preset_named(preset, width), find_model(from_model) if from_model else None
    if start:
        if width is not None:
            raise DactyloError("--from keeps the model's own width. Leave out --width.")
        recipe = adapting(start.read(SpellingManifest).architecture)
    if warm_up is not None and recipe.architecture.kind != "seq2seq":
        raise DactyloError("--warm-up is for the seq2seq preset.")
    if warm_up not in {None, *WARM_UPS}:
        raise DactyloError(
            f"There is no --warm-up '{warm_up}'. Choose from: {', '.join(WARM_UPS)}."
        )
    settings = Request.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=recipe.batch_size if batch_size is None else batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    ).settled(epochs=recipe.epochs, lr=recipe.lr)
    folder, resume = destination(Path(out), resume, overwrite)
    require_extra("train", "Training")
    from dactylo.spelling.learn import run

    options = run.ModelOptions(recipe.architecture, start, warm_up or "double")
    valid_path = Path(valid) if valid else None
    return _reported(
        *run.run_training(
            Path(data), valid_path, Cache.at(cache), options, settings, folder, resume
        )
    )


def train_text(
    data: str | Path,
    *,
    out: str | Path,
    backbone: str | Path = "minilm",
    vectors: str | Path | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    valid: str | Path | None = None,
    valid_share: float = 0.1,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int = 32,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    **table: Unpack[TableFlags],
) -> TrainingResult:
    """Train a classifier on a table of texts and labels, into `out`.

    The arguments are the flags of `dactylo train text`, which `docs/text-training.md` explains.
    """
    started = time.monotonic()
    backbone = backbone_name(backbone)
    if vectors and backbone != "scratch":
        raise DactyloError(
            f"{backbone} has its own embeddings. --vectors needs --backbone scratch."
        )
    if max_length is not None and max_length < SHORTEST_WINDOW:
        raise DactyloError(f"--max-length is {max_length}. It must be {SHORTEST_WINDOW} or more.")
    if pooling not in {None, *POOLINGS}:
        raise DactyloError(
            f"There is no --pooling '{pooling}'. Choose from: {', '.join(POOLINGS)}."
        )
    for path in filter(None, [data, valid, vectors]):
        require_file(Path(path))
    request = Request.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    )
    folder, resume = destination(Path(out), resume, overwrite)
    require_extra("train", "Training")
    # The table is read before torch is imported, so that a mistake in it is told at once.
    rows = load_data(Path(data), Path(valid) if valid else None, TableOptions(**table), request)
    options = ModelOptions(backbone, Path(vectors) if vectors else None, max_length, pooling)
    return train_backbone(rows, options, request, folder, resume, started)


def backbone_name(backbone: str | Path) -> str:
    """A short name in any letter case, or else a hub's name or a folder, as given."""
    return str(backbone).lower() if str(backbone).lower() in SHORT_NAMES else str(backbone)


def train_backbone(
    rows: TrainingData,
    options: ModelOptions,
    request: Request,
    folder: ModelFolder,
    resume: bool,
    started: float | None = None,
) -> TrainingResult:
    """`started` is when the budget began to run, by `time.monotonic`, if that is not now."""
    from dactylo.text.learn.run import run_training

    started = started or time.monotonic()
    return _reported(*run_training(rows, options, request, folder, resume, started))


def destination(out: Path, resume: bool, overwrite: bool) -> tuple[ModelFolder, bool]:
    """The folder, and whether to resume. With both flags, a finished model is replaced."""
    folder = ModelFolder(out)
    folder.check_free(resume=resume, overwrite=overwrite)
    return folder, resume and (folder.checkpoint.is_file() or not overwrite)


def _reported(
    result: TrainingResult,
    evaluation: Evaluation | TextEvaluation | None,
    replays: Sequence[Replay] = (),
) -> TrainingResult:
    if result.writes:
        report_on(ModelFolder(result.folder), evaluation, replays)
    return replace(result, intervals=evaluation.intervals) if evaluation else result
