"""A whole training run: from a table and a backbone to a finished model folder."""

import time
from dataclasses import replace

import torch
from safetensors.torch import save

from dactylo.errors import DactyloError, logger
from dactylo.exporting.onnx import check_exporter
from dactylo.exporting.parity import check_parity
from dactylo.exporting.quantize import quantize
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.text.config import ModelOptions, TextManifest, default_epochs
from dactylo.text.data.splits import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.export import calibrate_graph, parity_inputs, trace_to_onnx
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

_MANY_STEPS, _MINUTES_FOR_MANY = 5000, 30


def run_training(
    data: TrainingData,
    options: ModelOptions,
    request: TrainingOptions,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float,
) -> tuple[TrainingResult, TextEvaluation | None]:
    """Gives also the written model's figures on the validation rows, if there are any.

    `started` is when the budget began to run, by `time.monotonic`.
    """
    device_choice = choose_device(device)
    check_exporter()
    processes = init_process_group(device_choice.device)
    torch.manual_seed(request.seed)
    texts = [example.text for example in data.train]
    with processes.main_process_first():
        backbone = load_backbone(options.backbone, texts, options.vectors, len(data.rule.labels))
    manifest = _manifest(data, backbone, options)
    model = TextModel(backbone.encoder, manifest.pooling, len(manifest.labels))
    windower = Windower(backbone.tokenizer, manifest.window)
    _check_exports(model, manifest)

    origin = Origin.of(model, manifest, options.vectors)
    task = TextTask(model, backbone, data, windower, request, origin, processes)
    settings = _settled(request, task.steps_per_epoch, backbone)
    result = train(task, settings, device_choice, folder, resume, spent=time.monotonic() - started)
    if not result.writes:
        return result, None

    logger.info("Exporting to ONNX.")
    graph = trace_to_onnx(model)
    gap = check_parity(model, graph, parity_inputs(windower, texts[:8]))
    logger.info(f"The export agrees with the model to within {gap:.0e}.")
    record = result.record(settings, data.path, task.fingerprint)
    manifest = manifest.model_copy(update={"training": record})
    manifest, graph, evaluation = _smallest_as_good(manifest, graph, task, data)
    weights, tokenizer = save(model.state_dict()), windower.tokenizer.to_str()
    folder.finish(manifest, graph, weights, tokenizer, history_lines(result.history))
    return replace(result, validation=manifest.validation), evaluation


def _manifest(data: TrainingData, backbone: Backbone, options: ModelOptions) -> TextManifest:
    window = options.max_length or backbone.window
    if window > backbone.max_window:
        raise DactyloError(
            f"--max-length is {window:,}, and {backbone.name} takes {backbone.max_window:,} "
            "tokens at once. Leave it out: longer texts are read in windows."
        )
    return TextManifest(
        **data.rule.model_dump(),
        columns=data.columns,
        backbone=backbone.name,
        window=window,
        pooling=options.pooling or backbone.pooling,
        architecture=backbone.architecture,
    )


def _check_exports(model: TextModel, manifest: TextManifest) -> None:
    """Find out before training, not after, that an unusual architecture cannot be exported."""
    if not manifest.architecture.known_to_export:
        logger.info("Checking that this architecture exports to ONNX.")
        try:
            open_session(trace_to_onnx(model))
        except Exception as error:  # neither the exporter nor the runtime has a narrower base
            raise DactyloError(
                f"{manifest.backbone} cannot be exported to ONNX. Choose another --backbone."
            ) from error


def _settled(request: TrainingOptions, steps_per_epoch: int, backbone: Backbone) -> TrainingConfig:
    """Large tables get a limit on the time."""
    epochs = default_epochs(steps_per_epoch, backbone.pretrained)
    minutes = _MINUTES_FOR_MANY if epochs * steps_per_epoch > _MANY_STEPS else None
    settings = request.with_defaults(epochs=epochs, minutes=minutes, lr=backbone.lr)
    if not (request.epochs or request.minutes):
        limit = f", or {minutes} minutes if that is sooner" if minutes else ""
        logger.info(f"Training for {epochs} epochs{limit}. --epochs and --minutes change that.")
    return settings


def _smallest_as_good(
    manifest: TextManifest, graph: bytes, task: TextTask, data: TrainingData
) -> tuple[TextManifest, bytes, TextEvaluation | None]:
    """Each precision gets its own calibration and thresholds, and the rows decide between them."""
    if not data.valid:
        logger.info("Kept the float32 model, as there are no rows to check an int8 one on.")
        return manifest, graph, None
    plain, theirs = calibrate_graph(manifest, graph, task.valid, data.valid)
    small_graph = quantize(graph, "int8")
    small, ours = calibrate_graph(manifest, small_graph, task.valid, data.valid)
    scores = f"int8 scores {ours.score:.3f}, and float32 {theirs.score:.3f}"
    if ours.score < theirs.score - MAX_INT8_SCORE_DROP:
        logger.info(f"Kept the float32 model: {scores}.")
        return plain, graph, theirs
    logger.info(f"Kept the int8 model: {scores}.")
    return small.model_copy(update={"precision": "int8"}), small_graph, ours
