"""A whole training run: from a table and a backbone to a finished model folder."""

import math
import time
from dataclasses import replace

import torch
from safetensors.torch import save

from dactylo.errors import DactyloError, arg, logger
from dactylo.exporting.onnx import check_exporter
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.runtime import Session
from dactylo.text.config import ModelOptions, TextManifest, default_epochs
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.export import trace_to_onnx
from dactylo.text.models.model import Backbone, TextModel
from dactylo.text.results import TextEvaluation
from dactylo.text.train import finish
from dactylo.text.train.features import on_device
from dactylo.text.train.fingerprint import FROZEN_SUFFIX, Origin
from dactylo.text.train.frozen import FrozenResult, fit_frozen
from dactylo.text.train.plan import Plan, log_plan, names_as_examples, plain_plan, plan_run
from dactylo.text.train.start import Start, load_start
from dactylo.text.train.task import TextTask
from dactylo.training.checkpoint import check_finished_run, different_run_error, stored_fingerprint
from dactylo.training.config import TrainingConfig, TrainingOptions
from dactylo.training.devices import choose_device
from dactylo.training.distributed import init_process_group
from dactylo.training.results import Epoch, TrainingResult, history_lines, short_hash
from dactylo.training.trainer import train

_LONG_RUN_STEPS = 5000
_LONG_RUN_MINUTES = 30
"""The default time limit of a run that would take more than `_LONG_RUN_STEPS`."""
_UNLABELLED_TIME_SHARE = 0.3
"""The share of the run's `minutes` in which unlabelled texts are encoded."""


def run_training(
    data: TrainingData,
    model_options: ModelOptions,
    options: TrainingOptions,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float,
) -> tuple[TrainingResult, TextEvaluation | None]:
    """Train a text model and write it to `folder`.

    Also returns the written model's evaluation on the validation rows, if there are any.
    `started` is the `time.monotonic()` at which the time budget began.
    """
    device_choice = choose_device(device)
    check_exporter()
    processes = init_process_group(device_choice.device)
    torch.manual_seed(options.seed)
    with processes.main_process_first():
        start = load_start(data, model_options)
    plan = _plan(data, start, model_options, options, folder if resume else None)
    data, model, manifest = plan.data, start.model, start.manifest
    if plan.fits_frozen and not start.earlier:
        model.normalize, manifest = True, manifest.model_copy(update={"normalize": True})
    windower = Windower(start.backbone.tokenizer, manifest.window)
    _check_exportable(model, manifest)
    origin = Origin.of(model, manifest, model_options.vectors).extended(start, plan)
    fingerprint = f"{data.fingerprint} {origin.current}"
    if resume and not plan.fine_tunes:
        _check_same_run(folder, options.with_defaults(lr=start.backbone.lr), fingerprint)

    frozen = None
    if plan.fits_frozen:
        seconds = 60 * _UNLABELLED_TIME_SHARE * (options.minutes or math.inf)
        with on_device(model, windower, device_choice) as used_device:
            frozen = fit_frozen(model, windower, data, start.earlier, options.seed, seconds)
    if frozen and not plan.fine_tunes:
        config, model.centroids = options.with_defaults(lr=start.backbone.lr), frozen.centroids
        result = _untrained_result(folder, started, processes.rank == 0, used_device)
    else:
        added = names_as_examples(data) + (frozen.pseudo_labelled if frozen else [])
        has_head, model.centroids = bool(frozen or start.earlier), None
        task = TextTask(
            model, start.backbone, data, windower, options, origin, processes, added, has_head
        )
        config = _with_default_budget(options, task.steps_per_epoch, start.backbone)
        result = train(task, config, device_choice, folder, resume, time.monotonic() - started)
    if not result.writes:
        return result, None
    if plan.fine_tunes:
        model.centroids, similarity = finish.fit_centroids(
            model, windower, manifest, task.examples, options.seed
        )
        if frozen and frozen.out_of_fold:  # fine-tuning moves the similarities more than the scores
            frozen = replace(frozen, out_of_fold=frozen.out_of_fold._replace(similarity=similarity))

    record = result.record(config, data.name, fingerprint) | (frozen.record if frozen else {})
    record |= {"from": start.earlier_name} if start.earlier else {}
    manifest = manifest.model_copy(update={"training": record})
    exported = _export(start, windower, manifest, plan, frozen)
    result = replace(result, validation=exported.manifest.validation)
    if frozen and not result.best.validation:  # the trainer had no rows to validate on
        best = replace(result.best, validation=result.validation)
        result = replace(result, best=best, history=result.history if plan.fine_tunes else (best,))
    weights, tokenizer = save(model.state_dict()), windower.tokenizer.to_str()
    folder.finish(
        exported.manifest, exported.graph, weights, tokenizer, history_lines(result.history)
    )
    return result, exported.evaluation


def _export(
    start: Start,
    windower: Windower,
    manifest: TextManifest,
    plan: Plan,
    frozen: FrozenResult | None,
) -> finish.Exported:
    """Export the model, and calibrate it on the best evidence that the run has."""
    data = plan.data if plan.calibrates else replace(plan.data, valid=[])
    exported = finish.export_model(start.model, windower, manifest, data, plan.fits_frozen)
    if data.valid or not frozen:
        return exported
    if start.earlier and not plan.calibrates:
        return finish.keep_calibration(exported, frozen, start.earlier)
    return finish.calibrate_out_of_fold(exported, frozen)


def _plan(
    data: TrainingData,
    start: Start,
    model_options: ModelOptions,
    options: TrainingOptions,
    resumed: ModelFolder | None,
) -> Plan:
    """Plan the run. One that began with a held-out share and a linear probe goes on that way."""
    is_plain = not (start.earlier or data.descriptions)
    if model_options.always_fine_tune or (is_plain and resumed and _began_with_probe(resumed)):
        plan = plain_plan(data)
    else:
        plan = plan_run(data, options, start.backbone.pretrained, start.old_counts)
    log_plan(plan)
    return plan


def _began_with_probe(folder: ModelFolder) -> bool:
    if folder.checkpoint.is_file():
        return not stored_fingerprint(folder.checkpoint).endswith(FROZEN_SUFFIX)
    return folder.manifest.is_file() and "names" not in folder.read(Manifest).training


def _check_same_run(folder: ModelFolder, config: TrainingConfig, fingerprint: str) -> None:
    """Refuse to resume in another run's folder. A run that only fits a head is simply repeated."""
    if folder.checkpoint.is_file():
        raise different_run_error(folder.checkpoint)
    if folder.manifest.is_file():
        check_finished_run(folder, config, short_hash(fingerprint).__eq__)


def _untrained_result(
    folder: ModelFolder, started: float, writes: bool, device: torch.device
) -> TrainingResult:
    """Describe a run that took no step. Its one epoch is number 0."""
    epoch = Epoch(0, 0, time.monotonic() - started, lr=0.0, train_loss=0.0, validation={})
    return TrainingResult(folder.path, (epoch,), epoch, {}, writes=writes, device=device.type)


def _check_exportable(model: TextModel, manifest: TextManifest) -> None:
    """Find out before training, not after, that an unusual architecture cannot be exported."""
    if not manifest.architecture.known_to_export:
        logger.info("Checking that this architecture exports to ONNX.")
        try:
            Session(trace_to_onnx(model))
        except Exception as error:  # neither the exporter nor the runtime has a narrower base
            raise DactyloError(
                f"{manifest.backbone} cannot be exported to ONNX. Choose another {arg('backbone')}."
            ) from error


def _with_default_budget(
    options: TrainingOptions, steps_per_epoch: int, backbone: Backbone
) -> TrainingConfig:
    """Fill in the default epochs and learning rate, and a time limit for a large table."""
    epochs = default_epochs(steps_per_epoch, backbone.pretrained)
    minutes = _LONG_RUN_MINUTES if epochs * steps_per_epoch > _LONG_RUN_STEPS else None
    config = options.with_defaults(epochs=epochs, minutes=minutes, lr=backbone.lr)
    if not (options.epochs or options.minutes):
        limit = f", or {minutes} minutes if that is sooner" if minutes else ""
        logger.info(
            f"Training for {epochs} epochs{limit}. "
            f"{arg('epochs')} and {arg('minutes')} change that."
        )
    return config
