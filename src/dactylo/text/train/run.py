"""A whole training run: from a table and a backbone to a finished model folder."""

import time
from dataclasses import replace

import torch
from safetensors.torch import save

from dactylo.errors import DactyloError, arg, logger
from dactylo.exporting.onnx import check_exporter
from dactylo.exporting.parity import check_parity
from dactylo.exporting.quantize import quantize
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.text.config import ModelOptions, TextManifest, default_epochs
from dactylo.text.data.splits import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.export import PARITY_TEXTS, calibrate_graph, parity_inputs, trace_to_onnx
from dactylo.text.models.model import Backbone, TextModel
from dactylo.text.models.registry import load_backbone
from dactylo.text.results import TextEvaluation
from dactylo.text.train.fingerprint import Origin
from dactylo.text.train.task import TextTask
from dactylo.training.config import TrainingConfig, TrainingOptions
from dactylo.training.devices import choose_device
from dactylo.training.distributed import init_process_group
from dactylo.training.results import TrainingResult, history_lines
from dactylo.training.trainer import train

MAX_INT8_SCORE_DROP = 0.005
"""The most validation score that the int8 model may lose and still replace the float32 one."""

_LONG_RUN_STEPS = 5000
_LONG_RUN_MINUTES = 30
"""The default time limit of a run that would take more than `_LONG_RUN_STEPS`."""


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
    texts = [example.text for example in data.train]
    with processes.main_process_first():
        backbone = load_backbone(
            model_options.backbone, texts, model_options.vectors, len(data.rule.labels)
        )
    manifest = _build_manifest(data, backbone, model_options)
    model = TextModel(backbone.encoder, manifest.pooling, len(manifest.labels))
    windower = Windower(backbone.tokenizer, manifest.window)
    _check_exportable(model, manifest)

    origin = Origin.of(model, manifest, model_options.vectors)
    task = TextTask(model, backbone, data, windower, options, origin, processes)
    config = _with_default_budget(options, task.steps_per_epoch, backbone)
    result = train(task, config, device_choice, folder, resume, spent=time.monotonic() - started)
    if not result.writes:
        return result, None

    logger.info("Exporting to ONNX.")
    graph = trace_to_onnx(model)
    difference = check_parity(model, graph, parity_inputs(windower, texts[:PARITY_TEXTS]))
    logger.info(f"The export agrees with the model to within {difference:.0e}.")
    record = result.record(config, data.path, task.fingerprint)
    manifest = manifest.model_copy(update={"training": record})
    manifest, graph, evaluation = _choose_precision(manifest, graph, task, data)
    weights, tokenizer = save(model.state_dict()), windower.tokenizer.to_str()
    folder.finish(manifest, graph, weights, tokenizer, history_lines(result.history))
    return replace(result, validation=manifest.validation), evaluation


def _build_manifest(data: TrainingData, backbone: Backbone, options: ModelOptions) -> TextManifest:
    window = options.max_length or backbone.window
    if window > backbone.max_window:
        raise DactyloError(
            f"{arg('max_length')} is {window:,}, and {backbone.name} takes "
            f"{backbone.max_window:,} tokens at once. "
            "Leave it out: longer texts are read in windows."
        )
    return TextManifest(
        **data.rule.model_dump(),
        columns=data.columns,
        backbone=backbone.name,
        window=window,
        pooling=options.pooling or backbone.pooling,
        architecture=backbone.architecture,
    )


def _check_exportable(model: TextModel, manifest: TextManifest) -> None:
    """Find out before training, not after, that an unusual architecture cannot be exported."""
    if not manifest.architecture.known_to_export:
        logger.info("Checking that this architecture exports to ONNX.")
        try:
            open_session(trace_to_onnx(model))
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


def _choose_precision(
    manifest: TextManifest, graph: bytes, task: TextTask, data: TrainingData
) -> tuple[TextManifest, bytes, TextEvaluation | None]:
    """Keep the int8 graph if it validates about as well as float32.

    Each precision gets its own calibration and thresholds before they are compared.
    """
    if not data.valid:
        logger.info("Kept the float32 model, as there are no rows to check an int8 one on.")
        return manifest, graph, None
    fp32_manifest, fp32 = calibrate_graph(manifest, graph, task.valid, data.valid)
    int8_graph = quantize(graph, "int8")
    int8_manifest, int8 = calibrate_graph(manifest, int8_graph, task.valid, data.valid)
    scores = f"int8 scores {int8.score:.3f}, and float32 {fp32.score:.3f}"
    if int8.score < fp32.score - MAX_INT8_SCORE_DROP:
        logger.info(f"Kept the float32 model: {scores}.")
        return fp32_manifest, graph, fp32
    logger.info(f"Kept the int8 model: {scores}.")
    return int8_manifest.model_copy(update={"precision": "int8"}), int8_graph, int8
