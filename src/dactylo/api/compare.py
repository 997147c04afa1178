"""`compare`: train several backbones on the same split and budget, to choose among them."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Unpack

from pydantic import TypeAdapter, ValidationError

from dactylo.api.isolation import call_isolated
from dactylo.api.train import check_inputs, train_backbone
from dactylo.errors import DactyloError, arg, logger, overwrite_advice, require_extra
from dactylo.files import has_files, refuse_replacing_inputs, write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.options import takes_options
from dactylo.progress import is_launched
from dactylo.tables.memory import TableSource
from dactylo.text.config import SCRATCH_EPOCHS, ModelOptions
from dactylo.text.data.training_data import Sources, TrainingData, load_training_data
from dactylo.text.evaluation import count_positive_rows
from dactylo.text.inference import Scorer, texts_per_second
from dactylo.text.metrics import metrics_from_counts, outcome
from dactylo.text.models.registry import (
    backbone_files,
    check_backbone_overrides,
    names_taking_vectors,
    normalize_backbone_name,
    short_names,
)
from dactylo.text.results import Candidate, Comparison
from dactylo.training.config import (
    DEFAULT_BATCH_SIZE,
    TextTrainingArguments,
    TrainingOptions,
    check_device_name,
    default_epochs,
    differing_option,
)
from dactylo.training.run import Run, locked_folder, locks_out_folder
from dactylo.training.tracking import Tracker

BASELINE = "tfidf"
RECORD = "comparison.json"
REPORT = "report.html"
HELD_OUT = "held-out.jsonl"


@takes_options
@locks_out_folder
def compare(
    data: TableSource,
    *,
    out: str | Path,
    backbones: Sequence[str | Path],
    vectors: str | Path | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    **options: Unpack[TextTrainingArguments],
) -> Comparison:
    """Train each backbone and a TF-IDF baseline on one split, each with the same budget.

    Each model gets a folder in `out`, and a process of its own. A backbone that fails or runs out
    of memory is named in `failures`, and the rest go on. Called again, it keeps the finished models
    and resumes an unfinished one. `overwrite` trains them again, unless `resume` is given too. The
    other arguments are as for `train_text`, and apply to each model. See `docs/text.md`.
    """
    out, valid, overwrite = Path(out), options["valid"], options["overwrite"]
    by_folder = _backbones_by_folder([backbones] if isinstance(backbones, str) else backbones)
    if is_launched():
        raise DactyloError("compare trains and times one model at a time, so it takes no launcher.")
    vector_backbones = names_taking_vectors()
    if vectors and not set(vector_backbones) & set(by_folder.values()):
        raise DactyloError(f"{arg('vectors')} needs {arg('backbones', vector_backbones[0])}.")
    check_inputs(out, data, valid, vectors)
    inputs = [data, valid, vectors, *chain.from_iterable(map(backbone_files, by_folder.values()))]
    refuse_replacing_inputs([out / RECORD, out / REPORT, out / HELD_OUT], inputs)
    for name in by_folder:
        ModelFolder(out / name).check_apart_from(inputs)
    training = TrainingOptions.checked(batch_size=batch_size, **options)
    for backbone in set(by_folder.values()) - {BASELINE} or [BASELINE]:
        check_backbone_overrides(training.overrides, backbone)
    Tracker(options["log_with"])  # a wrong name should not fail each model in turn
    require_extra("train", "Training")
    rows = load_training_data(Sources(data, valid), options, training)
    if not rows.valid:
        raise DactyloError(
            f"No row is held out to compare on. Give {arg('valid')}, or a {arg('valid_share')}."
        )
    device, restart = _check_device(options["device"]), overwrite and not options["resume"]
    comparison = _start_comparison(out, rows, training, overwrite, restart)
    model_options = {
        name: ModelOptions(
            backbone,
            Path(vectors) if vectors and backbone in vector_backbones else None,
            always_fine_tune=True,
        )
        for name, backbone in by_folder.items()
    }
    finished = {model.name: model.backbone for model in comparison.models}
    for name, wanted in model_options.items():
        if finished.get(name, _describe_backbone(wanted)) != _describe_backbone(wanted):
            raise DactyloError(f"{out / name} is {finished[name]}. {overwrite_advice()}")
    comparison = replace(comparison, unfinished=tuple(n for n in by_folder if n not in finished))
    _save_comparison(out, comparison)
    _write_held_out(out / HELD_OUT, rows)

    for name, wanted in model_options.items():
        if name in finished:
            logger.info(f"{name} is finished.")
            continue
        logger.info(f"Training {name}.")
        try:
            own: TextTrainingArguments = {"resume": not restart, "device": device}
            run = Run.open(out / name, batch_size, options | own, ())
            if name == BASELINE and len(by_folder) > 1:  # the overrides are for the others
                run = replace(run, options=run.options.model_copy(update={"overrides": None}))
            model = call_isolated(partial(_train_candidate, rows, wanted, run))
        except (DactyloError, OSError) as error:
            logger.warning(f"{name} failed: {error}")
            comparison = replace(comparison, failures=comparison.failures | {name: str(error)})
        else:
            models = sorted([*comparison.models, model], key=lambda each: -each.score)
            comparison = replace(comparison, models=tuple(models))
        comparison = replace(comparison, unfinished=comparison.unfinished[1:])
        _save_comparison(out, comparison)
    return comparison


def _check_device(device: str) -> str:
    """Try a device once for all the runs, and return the name to use. This imports torch."""
    from dactylo.training.devices import choose_device

    name = check_device_name(device)
    return "cpu" if choose_device(name).device.type == "cpu" else name


def _backbones_by_folder(backbones: Sequence[str | Path]) -> dict[str, str]:
    """Map each model's folder name to its backbone. The quick baseline comes first."""
    if not backbones:
        raise DactyloError(f"{arg('backbones')} is empty. Name at least one.")
    by_folder: dict[str, str] = {}
    for backbone in map(normalize_backbone_name, [BASELINE, *backbones]):
        name = Path(backbone).resolve().name if Path(backbone).is_dir() else Path(backbone).name
        # On macOS and Windows, names that differ only in case are one folder.
        name = next((each for each in by_folder if each.casefold() == name.casefold()), name)
        if name.casefold() in {"", "..", RECORD, REPORT, HELD_OUT}:
            raise DactyloError(f"{backbone!r} is no name for a backbone.")
        if by_folder.setdefault(name, backbone) != backbone:
            raise DactyloError(
                f"{by_folder[name]} and {backbone} would share the folder {name}. "
                "Compare one of them."
            )
    return by_folder


def _start_comparison(
    out: Path, rows: TrainingData, training: TrainingOptions, overwrite: bool, restart: bool
) -> Comparison:
    """Return a new comparison, with any models that an earlier call finished."""
    outcomes = Counter(outcome(example.labels, ()) for example in rows.valid)
    guess = metrics_from_counts(outcomes, rows.rule.positive)
    comparison = Comparison(
        rows.name,
        len(rows.valid),
        guess.measure,
        guess.guessed,
        training.model_dump(),
        rows.fingerprint,
        positive_rows=count_positive_rows(outcomes, rows.rule),
    )
    if restart or not has_files(out):
        return comparison
    try:
        return replace(comparison, models=_finished_models(out, comparison, training))
    except DactyloError:
        if overwrite:
            return comparison
        raise


def _finished_models(
    out: Path, current: Comparison, training: TrainingOptions
) -> tuple[Candidate, ...]:
    """Return an earlier call's finished models, if it had the same data and options."""
    try:
        stored = TypeAdapter(Comparison).validate_json((out / RECORD).read_bytes())
    except (FileNotFoundError, ValidationError) as error:
        raise DactyloError(
            f"{out} is not empty, and holds no comparison. {overwrite_advice()}"
        ) from error
    difference = differing_option(stored.settings, training)
    if difference or stored.fingerprint != current.fingerprint:
        raise DactyloError(
            f"The comparison in {out} had {difference or 'other data'}. {overwrite_advice()}"
        )
    return tuple(each for each in stored.models if ModelFolder(out / each.name).manifest.is_file())


def _describe_backbone(options: ModelOptions) -> str:
    """Return a backbone's name as the comparison shows it, without the path to a folder."""
    name = str(options.backbone)
    name = Path(name).resolve().name if name not in short_names() and Path(name).is_dir() else name
    return name + (f" with {options.vectors.name}" if options.vectors else "")


def _write_held_out(path: Path, rows: TrainingData) -> None:
    multi_label = rows.rule.multi_label
    held_out = (
        {"text": e.text, "label": e.labels if multi_label else e.labels[0]} for e in rows.valid
    )
    write_atomically(path, "".join(json.dumps(row) + "\n" for row in held_out))


def _train_candidate(rows: TrainingData, options: ModelOptions, run: Run) -> Candidate:
    folder, training = run.folder, run.options
    if options.backbone == BASELINE:
        # A transformer's learning rate and epochs would make the baseline too easy to beat.
        epochs = default_epochs(math.ceil(len(rows.train) / training.batch_size), SCRATCH_EPOCHS)
        training = training.model_copy(update={"lr": None, "epochs": epochs})
    with locked_folder(folder.path):  # here, as this process may outlive a killed parent
        resume = run.resume and has_files(folder.path)
        result = train_backbone(
            rows, options, Run(folder, training, run.device, resume, run.tracker)
        )
    model = Scorer.load(folder)
    return Candidate(
        folder.name,
        _describe_backbone(options),
        result.validation["score"],
        result.intervals["f1" if rows.rule.positive else "macro_f1"],
        texts_per_second(model, [example.text for example in rows.valid]),
        folder.graph.stat().st_size,
        model.manifest.precision,
        result.history[-1].seconds / 60,
        result.history[-1].epoch,
    )


def _save_comparison(out: Path, comparison: Comparison) -> None:
    from dactylo.report.pages import write_comparison

    write_atomically(out / RECORD, TypeAdapter(Comparison).dump_json(comparison, indent=2))
    write_comparison(out / REPORT, comparison)
