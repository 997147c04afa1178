"""Training a model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from dactylo.api.load import find_model
from dactylo.api.report import write_model_report
from dactylo.errors import DactyloError, logger, require_extra, require_file
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.splits import DataOptions
from dactylo.spelling.models.base import Preset
from dactylo.spelling.models.registry import (
    DEFAULT_PRESET,
    all_presets,
    fine_tuning_preset,
    get_preset,
    preset_name_of,
)
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.text.config import MIN_WINDOW, POOLINGS, ModelOptions
from dactylo.text.data.splits import TrainingData, load_training_data
from dactylo.text.models.registry import (
    DEFAULT_BACKBONE,
    names_taking_vectors,
    normalize_backbone_name,
)
from dactylo.text.results import TextEvaluation
from dactylo.training.config import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_DEVICE,
    DEFAULT_SEED,
    DEFAULT_VALID_SHARE,
    TrainingOptions,
    check_device_name,
)
from dactylo.training.results import TrainingResult
from dactylo.training.schedule import WARMUP_GROWTH


def train_spelling(
    data: str | Path,
    *,
    out: str | Path,
    preset: str | None = None,
    width: int | None = None,
    warm_up: str | None = None,
    from_model: str | Path | None = None,
    supplemental: bool = False,
    cache: str | Path | None = None,
    hand_model: str | Path | None = None,
    valid: str | Path | None = None,
    valid_share: float = DEFAULT_VALID_SHARE,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = DEFAULT_SEED,
    resume: bool = False,
    overwrite: bool = False,
    device: str = DEFAULT_DEVICE,
) -> TrainingResult:
    """Train a fingerspelling model on a data set folder or a handshapes file, into `out`.

    The arguments are the flags of `dactylo train spelling`, which `docs/training.md` explains.
    """
    start = find_model(from_model) if from_model else None
    recipe = (
        _fine_tuning(start, preset, width) if start else get_preset(preset or DEFAULT_PRESET, width)
    )
    if warm_up is not None:
        recipe = _with_warm_up(recipe, warm_up)
    settings = TrainingOptions.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=recipe.batch_size if batch_size is None else batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    ).with_defaults(epochs=recipe.epochs, lr=recipe.lr)
    device, clips = check_device_name(device), ClipCache.at(cache, hand_model)
    folder, resume = open_output_folder(Path(out), resume, overwrite)
    require_extra("train", "Training")
    from dactylo.spelling.train.run import run_training

    source = DataOptions(Path(data), clips, Path(valid) if valid else None, supplemental)
    result = _reported(*run_training(source, recipe, start, settings, device, folder, resume))
    _warn_if_no_better_than_empty_text(result, adapted=bool(start))
    return result


def _with_warm_up(preset: Preset, warm_up: str) -> Preset:
    if preset.warm_up is None:
        names = " or ".join(name for name, each in all_presets().items() if each.warm_up)
        raise DactyloError(f"--warm-up is for the {names} preset.")
    if warm_up not in WARMUP_GROWTH:
        choices = ", ".join(WARMUP_GROWTH)
        raise DactyloError(f"There is no --warm-up '{warm_up}'. Choose from: {choices}.")
    return replace(preset, warm_up=warm_up)


def _fine_tuning(start: ModelFolder, preset: str | None, width: int | None) -> Preset:
    """The recipe for `--from`, which must not be asked for another architecture than its own."""
    architecture = start.read(SpellingManifest).architecture
    if width is not None:
        raise DactyloError("--from keeps the model's own width. Leave out --width.")
    own = preset_name_of(architecture)
    if preset is not None and preset_name_of(get_preset(preset).architecture) != own:
        raise DactyloError(
            f"--from keeps the architecture of {start.name}, which is {own}, not {preset}. "
            f"Leave out --preset to adapt it, or --from to train a new {preset} model."
        )
    return fine_tuning_preset(architecture)


def _warn_if_no_better_than_empty_text(result: TrainingResult, adapted: bool) -> None:
    clips = "validation" if result.validation else "training"
    score = (result.validation or result.best.training).get("score")
    if score is not None and score <= 0:
        start = "" if adapted else " With few clips, use --from builtin and no --preset or --width."
        logger.warning(
            f"This model is of no use yet: it scores {score:.3f} on its {clips} clips, "
            f"{'worse' if score else 'no better'} than empty text, which scores 0. Train it again "
            f"with --overwrite and more --epochs or --minutes, or a lower --lr if the loss did not "
            f"fall.{start} `dactylo inspect` finds faults in a data set."
        )


def train_text(
    data: str | Path,
    *,
    out: str | Path,
    backbone: str | Path = DEFAULT_BACKBONE,
    vectors: str | Path | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    valid: str | Path | None = None,
    valid_share: float = DEFAULT_VALID_SHARE,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = DEFAULT_SEED,
    resume: bool = False,
    overwrite: bool = False,
    device: str = DEFAULT_DEVICE,
    **table: Unpack[TableArguments],
) -> TrainingResult:
    """Train a classifier on a table of texts and labels, into `out`.

    The arguments are the flags of `dactylo train text`, which `docs/text-training.md` explains.
    """
    started = time.monotonic()
    backbone = normalize_backbone_name(backbone)
    if vectors and backbone not in (takers := names_taking_vectors()):
        raise DactyloError(
            f"{backbone} has its own embeddings. --vectors needs --backbone {takers[0]}."
        )
    if max_length is not None and max_length < MIN_WINDOW:
        raise DactyloError(f"--max-length is {max_length}. It must be {MIN_WINDOW} or more.")
    if pooling not in {None, *POOLINGS}:
        raise DactyloError(
            f"There is no --pooling '{pooling}'. Choose from: {', '.join(POOLINGS)}."
        )
    for path in filter(None, [data, valid, vectors]):
        require_file(Path(path))
    request = TrainingOptions.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    )
    device = check_device_name(device)
    folder, resume = open_output_folder(Path(out), resume, overwrite)
    require_extra("train", "Training")
    # The table is read before torch is imported, so that a mistake in it is told at once.
    rows = load_training_data(
        Path(data), Path(valid) if valid else None, TableOptions(**table), request
    )
    options = ModelOptions(backbone, Path(vectors) if vectors else None, max_length, pooling)
    return train_backbone(rows, options, request, device, folder, resume, started)


def check_device(device: str) -> str:
    """The device that a run would take, for a caller that starts several. This imports torch."""
    from dactylo.training.devices import choose_device

    name = check_device_name(device)
    return "cpu" if choose_device(name).device.type == "cpu" else name


def train_backbone(
    rows: TrainingData,
    options: ModelOptions,
    request: TrainingOptions,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float | None = None,
) -> TrainingResult:
    """`started` is when the budget began to run, by `time.monotonic`, if that is not now."""
    from dactylo.text.train.run import run_training

    started = started or time.monotonic()
    result = _reported(*run_training(rows, options, request, device, folder, resume, started))
    _warn_if_no_better_than_guessing(result)
    return result


def _warn_if_no_better_than_guessing(result: TrainingResult) -> None:
    figures = result.validation
    if figures and figures["macro_f1"] <= figures["baseline_macro_f1"]:
        logger.warning(
            "This model is of no use yet: on its validation rows it does no better than always "
            "guessing the commonest label. Check --text-column and --label-column, or train it "
            "again with --overwrite and more rows, more --epochs or another --lr."
        )


def open_output_folder(out: Path, resume: bool, overwrite: bool) -> tuple[ModelFolder, bool]:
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
        write_model_report(ModelFolder(result.folder), evaluation, replays)
    return replace(result, intervals=evaluation.intervals) if evaluation else result
