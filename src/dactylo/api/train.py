"""Training a model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from dactylo.api.report import report_on
from dactylo.errors import DactyloError, notes, require_extra, require_file
from dactylo.modeldir import ModelFolder
from dactylo.spelling.learn.data import DataOptions
from dactylo.spelling.manifest import SpellingManifest, find_model
from dactylo.spelling.presets import WARM_UPS, Preset, adapting, preset_named, preset_of
from dactylo.spelling.read.cache import Cache
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.text.architectures import POOLINGS, SHORT_NAMES, ModelOptions
from dactylo.text.columns import TableFlags, TableOptions
from dactylo.text.data import TrainingData, load_data
from dactylo.text.manifest import SHORTEST_WINDOW
from dactylo.text.results import TextEvaluation
from dactylo.training.settings import Request, TrainingResult, device_name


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
    valid_share: float = 0.1,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
) -> TrainingResult:
    """Train a fingerspelling model on a data set folder or a handshapes file, into `out`.

    The arguments are the flags of `dactylo train spelling`, which `docs/training.md` explains.
    """
    start = find_model(from_model) if from_model else None
    recipe = _adapting(start, preset, width) if start else preset_named(preset or "small", width)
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
    device, clips = device_name(device), Cache.at(cache, hand_model)
    folder, resume = destination(Path(out), resume, overwrite)
    require_extra("train", "Training")
    from dactylo.spelling.learn import run

    source = DataOptions(Path(data), clips, Path(valid) if valid else None, supplemental)
    options = run.ModelOptions(recipe.architecture, start, warm_up or "double")
    result = _reported(*run.run_training(source, options, settings, device, folder, resume))
    _warn_if_no_better_than_empty_text(result, adapted=bool(start))
    return result


def _adapting(start: ModelFolder, preset: str | None, width: int | None) -> Preset:
    """The recipe for `--from`, which must not be asked for another architecture than its own."""
    architecture = start.read(SpellingManifest).architecture
    if width is not None:
        raise DactyloError("--from keeps the model's own width. Leave out --width.")
    own = preset_of(architecture)
    if preset is not None and preset_of(preset_named(preset).architecture) != own:
        raise DactyloError(
            f"--from keeps the architecture of {start.name}, which is {own}, not {preset}. "
            f"Leave out --preset to adapt it, or --from to train a new {preset} model."
        )
    return adapting(architecture)


def _warn_if_no_better_than_empty_text(result: TrainingResult, adapted: bool) -> None:
    clips = "validation" if result.validation else "training"
    score = (result.validation or result.best.training).get("score")
    if score is not None and score <= 0:
        start = "" if adapted else " With few clips, use --from builtin and no --preset or --width."
        notes.warning(
            f"This model is of no use yet: it scores {score:.3f} on its {clips} clips, "
            f"{'worse' if score else 'no better'} than empty text, which scores 0. Train it again "
            f"with --overwrite and more --epochs or --minutes, or a lower --lr if the loss did not "
            f"fall.{start} `dactylo inspect` finds faults in a data set."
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
    device: str = "auto",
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
    device = device_name(device)
    folder, resume = destination(Path(out), resume, overwrite)
    require_extra("train", "Training")
    # The table is read before torch is imported, so that a mistake in it is told at once.
    rows = load_data(Path(data), Path(valid) if valid else None, TableOptions(**table), request)
    options = ModelOptions(backbone, Path(vectors) if vectors else None, max_length, pooling)
    return train_backbone(rows, options, request, device, folder, resume, started)


def check_device(device: str) -> str:
    """The device that a run would take, for a caller that starts several. This imports torch."""
    from dactylo.training.devices import choose_device

    name = device_name(device)
    return "cpu" if choose_device(name).device.type == "cpu" else name


def backbone_name(backbone: str | Path) -> str:
    """A short name in any letter case, or else a hub's name or a folder, as given."""
    return str(backbone).lower() if str(backbone).lower() in SHORT_NAMES else str(backbone)


def train_backbone(
    rows: TrainingData,
    options: ModelOptions,
    request: Request,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float | None = None,
) -> TrainingResult:
    """`started` is when the budget began to run, by `time.monotonic`, if that is not now."""
    from dactylo.text.learn.run import run_training

    started = started or time.monotonic()
    result = _reported(*run_training(rows, options, request, device, folder, resume, started))
    _warn_if_no_better_than_guessing(result)
    return result


def _warn_if_no_better_than_guessing(result: TrainingResult) -> None:
    figures = result.validation
    if figures and figures["macro_f1"] <= figures["baseline_macro_f1"]:
        notes.warning(
            "This model is of no use yet: on its validation rows it does no better than always "
            "guessing the commonest label. Check --text-column and --label-column, or train it "
            "again with --overwrite and more rows, more --epochs or another --lr."
        )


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
