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
from dactylo.text.config import ModelOptions, TextManifest
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.export import trace_to_onnx
from dactylo.text.models.model import TextModel
from dactylo.text.results import TextEvaluation
from dactylo.text.train import finish
from dactylo.text.train.budget import (
    FINE_TUNING_EPOCHS,
    SCRATCH_EPOCHS,
    default_epochs,
    with_default_budget,
)
from dactylo.text.train.features import on_device
from dactylo.text.train.fingerprint import FROZEN_SUFFIX, SAMPLED_MARK, Origin
from dactylo.text.train.frozen import FrozenResult, fit_frozen
from dactylo.text.train.plan import Plan, log_plan, names_as_examples, plain_plan, plan_run
from dactylo.text.train.start import Start, load_start
from dactylo.text.train.task import TextTask, regularization_of
from dactylo.training.checkpoint import check_finished_run, different_run_error
from dactylo.training.config import TrainingConfig, TrainingOptions
from dactylo.training.devices import DeviceChoice, choose_device
from dactylo.training.distributed import ProcessGroup, init_process_group
from dactylo.training.results import Epoch, TrainingResult, history_lines, short_hash
from dactylo.training.state import stored_fingerprint
from dactylo.training.trainer import train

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
    run = _Run(start, plan, model_options, options, device_choice, processes, folder, started)
    return run.run(resume)


class _Run:
    """Takes a model through the stages of a plan, and writes it."""

    def __init__(
        self,
        start: Start,
        plan: Plan,
        model_options: ModelOptions,
        options: TrainingOptions,
        device_choice: DeviceChoice,
        processes: ProcessGroup,
        folder: ModelFolder,
        started: float,
    ) -> None:
        self._start, self._plan, self._options = start, plan, options
        self._device_choice, self._processes = device_choice, processes
        self._folder, self._started = folder, started
        self._model, self._manifest = start.model, start.manifest
        if plan.fits_frozen and not start.earlier:
            self._model.normalize = True
            self._manifest = self._manifest.model_copy(update={"normalize": True})
        self._windower = Windower(start.backbone.tokenizer, self._manifest.window)
        self._origin = Origin.of(self._model, self._manifest, model_options.vectors).extended(
            start, plan
        )
        self._fingerprint = f"{plan.data.fingerprint} {self._origin.current}"
        self._config = options.with_defaults(lr=start.backbone.lr)
        self._frozen: FrozenResult | None = None

    def run(self, resume: bool) -> tuple[TrainingResult, TextEvaluation | None]:
        _check_exportable(self._model, self._manifest)
        if self._plan.fine_tunes:
            if self._plan.fits_frozen:
                self._fit_head()
            result = self._fine_tune(resume)
        else:
            if resume:
                _check_same_run(self._folder, self._config, self._fingerprint)
            result = self._fit_head()
        return self._write(result) if result.writes else (result, None)

    def _fit_head(self) -> TrainingResult:
        """Fit the head to the frozen backbone, and describe that as a run of epoch 0 alone."""
        model, options = self._model, self._options
        seconds = 60 * _UNLABELLED_TIME_SHARE * (options.minutes or math.inf)
        with on_device(model, self._windower, self._device_choice) as device:
            self._frozen = fit_frozen(
                model, self._windower, self._plan.data, self._start.earlier, options.seed, seconds
            )
        model.centroids = self._frozen.centroids
        seconds = time.monotonic() - self._started
        epoch = Epoch(
            0, steps=0, seconds=seconds, lr=0.0, train_loss=self._frozen.loss, validation={}
        )
        writes = self._processes.rank == 0
        return TrainingResult(
            self._folder.path, (epoch,), epoch, {}, writes=writes, device=device.type
        )

    def _fine_tune(self, resume: bool) -> TrainingResult:
        model, options, backbone = self._model, self._options, self._start.backbone
        data, frozen = self._plan.data, self._frozen
        model.centroids = None  # training moves the features
        task = TextTask(
            model,
            regularization_of(backbone),
            data,
            self._windower,
            options,
            self._origin,
            self._processes,
            added=names_as_examples(data) + (frozen.pseudo_labelled if frozen else []),
            probes=backbone.pretrained and not (frozen or self._start.earlier),
            samples=self._plan.samples,
        )
        usual = FINE_TUNING_EPOCHS if backbone.pretrained else SCRATCH_EPOCHS
        epochs = default_epochs(task.steps_per_epoch, usual)
        self._config = with_default_budget(options, epochs, task.steps_per_epoch, backbone.lr)
        spent = time.monotonic() - self._started
        result = train(task, self._config, self._device_choice, self._folder, resume, spent)
        if result.writes:
            model.centroids = finish.fit_centroids(
                model, self._windower, self._manifest, task.examples, options.seed
            )
            if frozen and not data.valid:
                self._frozen = finish.with_new_similarities(
                    frozen, model, self._windower, self._manifest
                )
        return result

    def _write(self, result: TrainingResult) -> tuple[TrainingResult, TextEvaluation | None]:
        record = result.record(self._config, self._plan.data.name, self._fingerprint)
        record |= self._frozen.record if self._frozen else {}
        record |= {"sampled": True} if self._plan.samples else {}
        record |= {"from": self._start.earlier_name} if self._start.earlier else {}
        manifest, graph, evaluation = self._export(
            self._manifest.model_copy(update={"training": record})
        )
        result = replace(result, validation=manifest.validation)
        if self._frozen and not result.best.validation:  # the trainer had no rows to validate on
            best = replace(result.best, validation=result.validation)
            history = result.history if self._plan.fine_tunes else (best,)
            result = replace(result, best=best, history=history)
        weights, tokenizer = save(self._model.state_dict()), self._windower.tokenizer.to_str()
        self._folder.finish(manifest, graph, weights, tokenizer, history_lines(result.history))
        return result, evaluation

    def _export(self, manifest: TextManifest) -> finish.Exported:
        """Export the model, and calibrate it on the best evidence that the run has."""
        plan, frozen, earlier = self._plan, self._frozen, self._start.earlier
        data = plan.data if plan.calibrates else replace(plan.data, valid=[])
        exported = finish.export_model(
            self._model, self._windower, manifest, data, needs_validation=not plan.fits_frozen
        )
        if data.valid or not frozen:
            return exported
        if earlier and not plan.calibrates:
            return finish.keep_calibration(exported, frozen, earlier)
        return finish.calibrate_out_of_fold(exported, frozen)


def _plan(
    data: TrainingData,
    start: Start,
    model_options: ModelOptions,
    options: TrainingOptions,
    resumed: ModelFolder | None,
) -> Plan:
    """Plan the run. One that began with a linear probe, or without sampling, goes on that way."""
    is_plain = not (start.earlier or data.descriptions)
    if model_options.always_fine_tune or (is_plain and resumed and _began_with_probe(resumed)):
        plan = plain_plan(data, start.backbone.pretrained)
    else:
        plan = plan_run(data, options, start.backbone.pretrained, start.old_counts)
    if resumed and _began_without_sampling(resumed):
        plan = replace(plan, samples=False)
    log_plan(plan)
    return plan


def _began_with_probe(folder: ModelFolder) -> bool:
    if folder.checkpoint.is_file():
        return not stored_fingerprint(folder.checkpoint).endswith(FROZEN_SUFFIX)
    return folder.manifest.is_file() and "names" not in folder.read(Manifest).training


def _began_without_sampling(folder: ModelFolder) -> bool:
    if folder.checkpoint.is_file():
        return SAMPLED_MARK not in stored_fingerprint(folder.checkpoint)
    return folder.manifest.is_file() and "sampled" not in folder.read(Manifest).training


def _check_same_run(folder: ModelFolder, config: TrainingConfig, fingerprint: str) -> None:
    """Refuse to resume in another run's folder. A run that only fits a head is simply repeated."""
    if folder.checkpoint.is_file():
        raise different_run_error(folder.checkpoint)
    if folder.manifest.is_file():
        check_finished_run(folder, config, lambda stored: stored == short_hash(fingerprint))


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
