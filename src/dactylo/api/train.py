"""`train_spelling` and `train_text`: check the arguments, run the training, write the report."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from dactylo.api.load import find_model
from dactylo.api.lock import locks_out
from dactylo.api.report import write_model_report
from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.splits import DataOptions, shows_letters
from dactylo.spelling.decoding.options import resolve_language
from dactylo.spelling.models.base import Preset
from dactylo.spelling.models.registry import (
    DEFAULT_PRESET,
    all_presets,
    fine_tuning_preset,
    get_preset,
    new_alphabet_preset,
    preset_name_of,
)
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.tables.folders import refuse_writing_among_texts
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.tables.table import check_exists
from dactylo.tables.workbook import is_workbook
from dactylo.text.config import MIN_WINDOW, POOLINGS, ClassifierManifest, ModelOptions, TextManifest
from dactylo.text.data.training_data import Sources, TrainingData, load_training_data
from dactylo.text.models.pretrained.config import CHECKPOINTS
from dactylo.text.models.registry import (
    DEFAULT_BACKBONE,
    backbone_files,
    names_taking_vectors,
    normalize_backbone_name,
    short_names,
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
from dactylo.training.state import stored_fingerprint


@locks_out
def train_spelling(
    data: str | Path,
    *,
    out: str | Path,
    preset: str | None = None,
    width: int | None = None,
    warm_up: str | None = None,
    from_model: str | Path | None = None,
    language: str | None = None,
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
    """Train a fingerspelling model on a data set, a handshapes file or photos, into `out`.

    A folder of `LETTER/*.jpg` trains a model that reads only those letters. It starts from the
    built-in model's layers, unless `preset` or `width` asks for a new network.

    `preset` names the architecture and its recipe, `width` makes it narrower or wider, and
    `warm_up` is the shape of seq2seq's learning-rate warmup. `from_model` is a model folder, or
    'builtin', to fine-tune instead. `supplemental` adds the corpus's supplemental clips. `cache` is
    the folder for prepared clips, and `hand_model` a MediaPipe `.task` file to track videos with.
    `language` is the prior that the model will read with by default, "en" or "none". Without it, a
    new model has none, and a fine-tuned one keeps its own.

    The arguments from `valid` on are as for `train_text`, with the preset's defaults for `epochs`,
    `batch_size` and `lr`. See `docs/kaggle.md` and `docs/training.md`.
    """
    start = find_model(from_model) if from_model else None
    recipe = (
        _preset_for_fine_tuning(start, preset, width)
        if start
        else get_preset(preset or DEFAULT_PRESET, width)
    )
    new_alphabet = not (start or preset or width) and shows_letters(Path(data))
    if new_alphabet:
        start = find_model("builtin")
        recipe = new_alphabet_preset(start.read(SpellingManifest).architecture)
    if warm_up is not None:
        recipe = _with_warm_up(recipe, warm_up)
    if language is not None:
        recipe = replace(recipe, language=resolve_language(language, recipe.architecture))
    training = TrainingOptions.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=recipe.batch_size if batch_size is None else batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    ).with_defaults(epochs=recipe.epochs, lr=recipe.lr)
    device, clip_cache = check_device_name(device), ClipCache.at(cache, hand_model)
    folder, resume = open_output_folder(out, resume, overwrite, [data, valid, start, hand_model])
    require_extra("train", "Training")
    from dactylo.spelling.train.run import run_training

    clip_cache = replace(clip_cache, is_resuming=resume)
    data_options = DataOptions(Path(data), clip_cache, Path(valid) if valid else None, supplemental)
    result = report_run(
        *run_training(data_options, recipe, start, training, device, folder, resume, new_alphabet)
    )
    _warn_if_no_better_than_empty_text(result, fine_tuned=bool(start))
    return result


def _with_warm_up(preset: Preset, warm_up: str) -> Preset:
    if preset.warm_up is None:
        names = " or ".join(name for name, each in all_presets().items() if each.warm_up)
        raise DactyloError(f"{arg('warm_up')} is for the {names} preset.")
    if warm_up not in WARMUP_GROWTH:
        choices = ", ".join(WARMUP_GROWTH)
        raise DactyloError(f"There is no {arg('warm_up')} '{warm_up}'. Choose from: {choices}.")
    return replace(preset, warm_up=warm_up)


def _preset_for_fine_tuning(start: ModelFolder, preset: str | None, width: int | None) -> Preset:
    """Return the preset that fine-tunes `start`, unless another architecture was asked for."""
    manifest = start.read(SpellingManifest)
    architecture = manifest.architecture
    if width is not None:
        raise DactyloError(
            f"{arg('from_model')} keeps the model's own width. Leave out {arg('width')}."
        )
    stored = preset_name_of(architecture)
    if preset is not None and preset_name_of(get_preset(preset).architecture) != stored:
        raise DactyloError(
            f"{arg('from_model')} keeps the architecture of {start.name}, which is {stored}, "
            f"not {preset}. Leave out {arg('preset')} to adapt it, or {arg('from_model')} to "
            f"train a new {preset} model."
        )
    return replace(fine_tuning_preset(architecture), language=manifest.language)


def _warn_if_no_better_than_empty_text(result: TrainingResult, fine_tuned: bool) -> None:
    clips = "validation" if result.validation else "training"
    score = (result.validation or result.best.training).get("score")
    if score is not None and score <= 0:
        hint = (
            f" With few clips, use {arg('from_model', 'builtin')} and no {arg('preset')} or "
            f"{arg('width')}."
        )
        logger.warning(
            f"This model is of no use yet: it scores {score:.3f} on its {clips} clips, "
            f"{'worse' if score else 'no better'} than empty text, which scores 0. Train it again "
            f"with {arg('overwrite', True)} and more {arg('epochs')} or {arg('minutes')}, or a "
            f"lower {arg('lr')} if the loss did not fall.{'' if fine_tuned else hint} "
            "dactylo's `inspect` finds faults in a data set."
        )


@locks_out
def train_text(
    data: TableSource | None = None,
    *,
    out: str | Path,
    labels: TableSource | None = None,
    unlabelled: TableSource | None = None,
    from_model: str | Path | None = None,
    backbone: str | Path = DEFAULT_BACKBONE,
    vectors: str | Path | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    valid: TableSource | None = None,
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
    """Train a classifier on a table of texts and labels, into the model folder `out`.

    A table is a file's path, a pandas or Polars frame, an Arrow table, or lists. `labels` lists
    the labels, or maps them to descriptions, and is enough without `data`. `unlabelled` holds more
    texts, like the rows of `data` whose label is blank. `from_model` is a trained model to go on
    from, which keeps its labels and gains any new ones. See `docs/routing.md`.

    `backbone` is a short name, a Hugging Face Hub name or a folder. `vectors` is a GloVe text file
    for a backbone that is trained from scratch. Texts of over `max_length` tokens are read in
    windows. `pooling` replaces the backbone's own way to turn tokens into one vector.

    `valid` is data to validate on. Without it, `valid_share` of `data` is held out, or a small
    table is cross-validated. `epochs` is the number of passes, `minutes` fits the whole schedule
    into a time, and `lr` is the peak learning rate. `limit` uses only that many shuffled examples.
    `resume` continues an unfinished run, and `overwrite` replaces what is at `out`.

    `table` takes `text_column`, `label_column`, `multi_label`, `single_label`, `no_header`,
    `delimiter`, `quote`, `encoding` and `sheet`. See `docs/tables.md` for those, `docs/text.md` for
    the backbones, and `docs/training.md` for `device` and `seed`.
    """
    started = time.monotonic()
    if data is None and labels is None:
        raise DactyloError(f"Give a table to train on, or list the labels with {arg('labels')}.")
    options = ModelOptions(
        normalize_backbone_name(backbone),
        Path(vectors) if vectors else None,
        max_length,
        pooling,
        find_model(from_model) if from_model else None,
    )
    _check_model_options(options)
    start = _check_start(options.start, options) if options.start else None
    check_exists(data, valid, labels, unlabelled, options.vectors)
    training = TrainingOptions.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    )
    device = check_device_name(device)
    if options.backbone not in short_names() and Path(out).resolve() == Path(backbone).resolve():
        raise DactyloError(
            f"{arg('backbone')} and {arg('out')} name the same folder. Choose another {arg('out')}."
        )
    refuse_writing_among_texts(Path(out), [data, valid, unlabelled])
    inputs = [data, valid, labels, unlabelled, vectors, options.start]
    inputs += backbone_files(options.backbone)
    folder, resume = open_output_folder(out, resume, overwrite, inputs)
    require_extra("train", "Training")
    # The table is read before torch is imported, so that a mistake in it is reported at once.
    sources = Sources(data, valid, labels, unlabelled, start)
    rows = _load_rows(sources, TableOptions(**table), training, folder if resume else None)
    return train_backbone(rows, options, training, device, folder, resume, started)


def _load_rows(
    sources: Sources, table: TableOptions, training: TrainingOptions, resumed: ModelFolder | None
) -> TrainingData:
    """Read the tables. A run that began on a workbook's stored values goes on with those."""
    rows = load_training_data(sources, table, training)
    if not resumed or not any(map(is_workbook, [sources.data, sources.valid])):
        return rows
    began_on = stored_fingerprint(resumed.checkpoint).partition(" ")[0]
    if began_on and began_on != rows.fingerprint:
        with suppress(DactyloError):  # then it is other data, which the trainer says
            stored = load_training_data(sources, replace(table, stored_values=True), training)
            if stored.fingerprint == began_on:
                logger.warning(
                    "This run was begun by dactylo 0.1.0, and goes on with the workbook's stored "
                    "values. A new run reads the cells as Excel shows them."
                )
                return stored
    return rows


def _check_model_options(options: ModelOptions) -> None:
    if options.vectors and options.backbone not in (vector_backbones := names_taking_vectors()):
        raise DactyloError(
            f"{options.backbone} has its own embeddings. "
            f"{arg('vectors')} needs {arg('backbone', vector_backbones[0])}."
        )
    if (length := options.max_length) is not None and length < MIN_WINDOW:
        raise DactyloError(f"{arg('max_length')} is {length}. It must be {MIN_WINDOW} or more.")
    if options.pooling not in {None, *POOLINGS}:
        raise DactyloError(
            f"There is no {arg('pooling')} '{options.pooling}'. Choose from: {', '.join(POOLINGS)}."
        )


def _check_start(start: ModelFolder, options: ModelOptions) -> TextManifest:
    """Check that a run can go on from a model with these options, and return its manifest."""
    if start.read(ClassifierManifest).members:
        raise DactyloError(
            f"{start.path} is an ensemble. For {arg('from_model')}, name one of its members, "
            f"such as {start.member(0).path}."
        )
    manifest = start.read(TextManifest)
    start.require_weights()
    backbone = CHECKPOINTS.get(options.backbone, Path(options.backbone).name)
    differs = {
        "backbone": options.backbone not in {DEFAULT_BACKBONE, manifest.backbone}
        and backbone != manifest.backbone,
        "vectors": options.vectors is not None,
        "max_length": options.max_length not in {None, manifest.window},
        "pooling": options.pooling not in {None, manifest.pooling},
    }
    if name := next(filter(differs.get, differs), None):
        raise DactyloError(
            f"{arg('from_model')} keeps the model's own network. Leave out {arg(name)}."
        )
    return manifest


def check_device(device: str) -> str:
    """Validate a device once for several runs, and return the name to use. This imports torch."""
    from dactylo.training.devices import choose_device

    name = check_device_name(device)
    return "cpu" if choose_device(name).device.type == "cpu" else name


def train_backbone(
    rows: TrainingData,
    options: ModelOptions,
    training: TrainingOptions,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float | None = None,
) -> TrainingResult:
    """Train one text model on data that is already split, and write its report.

    `started` is the `time.monotonic()` at which the time budget began. The default is now.
    """
    from dactylo.text.train.run import run_training

    started = started or time.monotonic()
    result = report_run(*run_training(rows, options, training, device, folder, resume, started))
    warn_if_no_better_than_guessing(result)
    return result


def warn_if_no_better_than_guessing(result: TrainingResult) -> None:
    metrics = result.validation
    # If the rows have a single label, as when one is added, guessing it cannot be beaten.
    is_testable = bool(metrics) and metrics["baseline_accuracy"] < 1
    if is_testable and all(
        metrics[k] <= metrics[f"baseline_{k}"] for k in ("macro_f1", "accuracy")
    ):
        logger.warning(
            "This model is of no use yet: on its validation rows it does no better than always "
            f"guessing the commonest label. Check {arg('text_column')} and {arg('label_column')}, "
            f"or train it again with {arg('overwrite', True)} and more rows, more {arg('epochs')} "
            f"or another {arg('lr')}."
        )


def open_output_folder(
    out: str | Path, resume: bool, overwrite: bool, inputs: Iterable[object] = ()
) -> tuple[ModelFolder, bool]:
    """Check the output folder, and return it with whether to resume in it.

    With both `resume` and `overwrite`, an unfinished run is resumed and a finished model replaced.
    None of the run's `inputs` may be among the files that it writes.
    """
    folder = ModelFolder(Path(out))
    folder.check_apart_from(inputs)
    folder.check_free(resume=resume, overwrite=overwrite)
    return folder, resume and (folder.checkpoint.is_file() or not overwrite)


def report_run(
    result: TrainingResult,
    evaluation: Evaluation | TextEvaluation | None,
    replays: Sequence[Replay] = (),
) -> TrainingResult:
    """Write a run's report, and add the evaluation's confidence intervals to its result."""
    if result.writes:
        write_model_report(ModelFolder(result.folder), evaluation, replays)
    if isinstance(evaluation, TextEvaluation):
        result = replace(result, positive_rows=evaluation.positive_rows)
    return replace(result, intervals=evaluation.intervals) if evaluation else result
