"""`train_spelling` and `train_text`: check the arguments, run the training, write the report."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from dactylo.api.evaluate import write_model_report
from dactylo.api.load import find_model
from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.options import takes_options
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.dataset import ClipSource
from dactylo.spelling.data.splits import DataOptions, check_fold
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.spelling.train.recipe import (
    choose_recipe,
)
from dactylo.tables.memory import TableSource
from dactylo.tables.open import check_exists
from dactylo.tables.records import refuse_writing_among_texts
from dactylo.text.config import ModelOptions
from dactylo.text.data.seen import SeenTexts
from dactylo.text.data.training_data import Sources, TrainingData, load_training_data
from dactylo.text.models.registry import (
    backbone_files,
    check_backbone_overrides,
    normalize_backbone_name,
    short_names,
)
from dactylo.text.results import TextEvaluation
from dactylo.training.config import (
    DEFAULT_BATCH_SIZE,
    TextTrainingArguments,
    TrainingArguments,
    read_overrides,
)
from dactylo.training.results import TrainingResult
from dactylo.training.run import Run, locks_out_folder


@takes_options
@locks_out_folder
def train_spelling(
    data: TableSource,
    *,
    out: str | Path,
    preset: str | None = None,
    width: int | None = None,
    warm_up: str | None = None,
    from_model: str | Path | None = None,
    language: str | None = None,
    supplemental: bool = False,
    fold: str | None = None,
    cache: str | Path | None = None,
    hand_model: str | Path | None = None,
    batch_size: int | None = None,
    **options: Unpack[TrainingArguments],
) -> TrainingResult:
    """Train a fingerspelling model on a data set, a handshapes file or photos, into `out`.

    `data` and `valid` may also be frames with the columns of a `train.csv`, whose paths are
    absolute or start at the working folder. `fold="2/5"` holds out the second fifth of the signers.
    A folder of `LETTER/*.jpg` trains a model that reads only those letters. It starts from the
    built-in model's layers, unless `preset` or `width` asks for a new network.

    `preset` names the architecture and its recipe, `width` makes it narrower or wider, and
    `warm_up` is the shape of seq2seq's learning-rate warmup. `from_model` is a model folder, or
    'builtin', to fine-tune instead. `supplemental` adds the corpus's supplemental clips. `cache` is
    the folder for prepared clips, and `hand_model` a MediaPipe `.task` file to track videos with.
    `language` is the prior that the model will read with by default, "en" or "none". Without it, a
    new model has none, and a fine-tuned one keeps its own.
    `epochs`, `batch_size` and `lr` default to the preset's. See `docs/kaggle.md`.
    """
    start = find_model(from_model) if from_model else None
    clips, valid = _clip_source(data), options["valid"]
    overrides = read_overrides(options["overrides"]) or {}
    recipe = choose_recipe(clips, start, preset, width, warm_up, language, overrides)
    batch_size = recipe.preset.batch_size if batch_size is None else batch_size
    fold = check_fold(fold, valid, options["valid_share"])
    clip_cache = ClipCache.at(cache, hand_model)
    source = DataOptions(
        clips, clip_cache, None if valid is None else _clip_source(valid), supplemental
    )
    run = Run.open(out, batch_size, options, [data, recipe.start, hand_model], fold)
    require_extra("train", "Training")
    from dactylo.spelling.train.fit import fit
    from dactylo.spelling.train.package import package
    from dactylo.spelling.train.plan import plan_run

    with run.tracker.running(recipe.preset.architecture.summary()):
        result = report_run(run, *package(fit(plan_run(source, recipe, run))))
    _warn_if_no_better_than_empty_text(result, fine_tuned=bool(recipe.start))
    return result


def _clip_source(data: TableSource) -> ClipSource:
    return Path(data) if isinstance(data, str | PathLike) else data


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


@takes_options
@locks_out_folder
def train_text(
    data: TableSource | None = None,
    *,
    out: str | Path,
    labels: TableSource | None = None,
    unlabelled: TableSource | None = None,
    from_model: str | Path | None = None,
    backbone: str | Path | None = None,
    vectors: str | Path | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    **options: Unpack[TextTrainingArguments],
) -> TrainingResult:
    """Train a classifier on a table of texts and labels, into the model folder `out`.

    A table is a file's path, a pandas or Polars frame, an Arrow table, or lists. `labels` lists
    the labels, or maps them to descriptions, and is enough without `data`. `unlabelled` holds more
    texts, like the rows of `data` whose label is blank. `from_model` is a trained model to go on
    from, which keeps its labels and gains any new ones. See `docs/routing.md`.

    `backbone` is a short name, a Hugging Face Hub name or a folder. The default is 'minilm', or
    'minilm-multilingual' for texts that are not English. `vectors` is a GloVe text file for a
    backbone that is trained from scratch. Texts of over `max_length` tokens are read in
    windows. `pooling` replaces the backbone's own way to turn tokens into one vector.
    See `docs/text.md`, which also says how a small table is validated.
    """
    if data is None and labels is None:
        raise DactyloError(f"Give a table to train on, or list the labels with {arg('labels')}.")
    model = ModelOptions(
        normalize_backbone_name(backbone) if backbone else None,
        Path(vectors) if vectors else None,
        max_length,
        pooling,
        find_model(from_model) if from_model else None,
    )
    model.check()
    start, seen = model.start_manifest(), SeenTexts.read(*filter(None, [model.start]))
    sources = Sources(data, options["valid"], labels, unlabelled, start, seen=seen)
    check_inputs(out, data, sources.valid, labels, unlabelled, model.vectors)
    is_path = model.backbone not in short_names()
    if backbone and is_path and Path(out).resolve() == Path(backbone).resolve():
        raise DactyloError(
            f"{arg('backbone')} and {arg('out')} name the same folder. Choose another {arg('out')}."
        )
    inputs = [data, labels, unlabelled, vectors, model.start, *backbone_files(model.backbone)]
    run = Run.open(out, batch_size, options, inputs)
    name, trained = (start.backbone, start.architecture) if start else (model.backbone, None)
    check_backbone_overrides(run.options.overrides, name, trained)
    require_extra("train", "Training")
    # The table is read before torch is imported, so that a mistake in it is reported at once.
    return train_backbone(load_training_data(sources, options, run.options), model, run)


def check_inputs(out: str | Path, *inputs: TableSource | None) -> None:
    """Check that a text run's files are there, and that `out` would not be read as part of one."""
    check_exists(*inputs)
    refuse_writing_among_texts(Path(out), inputs)


def train_backbone(data: TrainingData, options: ModelOptions, run: Run) -> TrainingResult:
    """Train one text model on data that has been read, and write its report."""
    from dactylo.text.train.fit import fit
    from dactylo.text.train.package import package
    from dactylo.text.train.plan import plan_run

    plan = plan_run(data, options, run)
    with run.tracker.running(plan.start.manifest.model_dump(include={"backbone", "pooling"})):
        result = report_run(run, *package(fit(plan)))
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


def report_run(
    run: Run,
    result: TrainingResult,
    evaluation: Evaluation | TextEvaluation | None,
    replays: Sequence[Replay] = (),
) -> TrainingResult:
    """Write a run's report, and add the evaluation's confidence intervals to its result."""
    if result.writes:
        write_model_report(run.folder, evaluation, replays)
        run.tracker.log_history(run.options, result.history)  # a head alone has no trainer
        run.tracker.log("exported", result.validation, result.history[-1].steps)
    if isinstance(evaluation, TextEvaluation):
        result = replace(result, positive_rows=evaluation.positive_rows)
    return replace(result, intervals=evaluation.intervals) if evaluation else result
