"""A whole training run: from a table and a backbone to a finished model folder."""

import time
from dataclasses import replace

import torch
from safetensors.torch import save

from dactylo.errors import DactyloError, notes
from dactylo.exporting.onnx import check_exporter, check_parity
from dactylo.exporting.precision import with_precision
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.text.architectures import CHECKPOINTS, ModelOptions, Pretrained, default_epochs
from dactylo.text.data import TrainingData
from dactylo.text.learn.backbones import load_backbone
from dactylo.text.learn.export import fitted, traced, trial_inputs
from dactylo.text.learn.model import Backbone, TextModel
from dactylo.text.learn.origin import Origin
from dactylo.text.learn.task import TextTask
from dactylo.text.manifest import TextManifest
from dactylo.text.results import TextEvaluation
from dactylo.text.windows import Windower
from dactylo.training.devices import choose_device
from dactylo.training.processes import join_processes
from dactylo.training.settings import Request, Settings, TrainingResult, history_lines
from dactylo.training.trainer import train

INT8_MAY_LOSE = 0.005

_MANY_STEPS, _MINUTES_FOR_MANY = 5000, 30
_KNOWN_TO_EXPORT = {"albert", "bart", "bert", "distilbert", "gpt2", "roberta", "xlm-roberta"}


def run_training(
    data: TrainingData,
    options: ModelOptions,
    request: Request,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float,
) -> tuple[TrainingResult, TextEvaluation | None]:
    """Gives also the written model's figures on the validation rows, if there are any.

    `started` is when the budget began to run, by `time.monotonic`.
    """
    placement = choose_device(device)
    check_exporter()
    processes = join_processes(placement.device)
    torch.manual_seed(request.seed)
    texts = [example.text for example in data.train]
    with processes.first_then_others():
        backbone = load_backbone(
            options.backbone, texts, options.vectors, len(data.decision.labels)
        )
    manifest = _manifest(data, backbone, options)
    model = TextModel(backbone.encoder, manifest.pooling, len(manifest.labels))
    windower = Windower(backbone.tokenizer, manifest.window)
    _check_fit(backbone, texts)
    _check_exports(model, manifest)

    origin = Origin.of(model, manifest, options.vectors)
    task = TextTask(model, backbone, data, windower, request, origin, processes)
    settings = _settled(request, task.steps_per_epoch, backbone)
    result = train(task, settings, placement, folder, resume, spent=time.monotonic() - started)
    if not result.writes:
        return result, None

    notes.info("Exporting to ONNX.")
    graph = traced(model)
    gap = check_parity(model, graph, trial_inputs(windower, texts[:8]))
    notes.info(f"The export agrees with the model to within {gap:.0e}.")
    record = result.record(settings, data.path, task.fingerprint)
    manifest = manifest.model_copy(update={"training": record})
    manifest, graph, evaluation = _smallest_as_good(manifest, graph, task, data)
    weights, tokenizer = save(model.state_dict()), windower.tokenizer.to_str()
    folder.finish(manifest, graph, weights, tokenizer, history_lines(result.history))
    return replace(result, validation=manifest.validation), evaluation


def _manifest(data: TrainingData, backbone: Backbone, options: ModelOptions) -> TextManifest:
    window = options.max_length or backbone.window
    if window > backbone.longest_window:
        raise DactyloError(
            f"--max-length is {window:,}, and {backbone.name} takes {backbone.longest_window:,} "
            "tokens at once. Leave it out: longer texts are read in windows."
        )
    return TextManifest(
        **data.decision.model_dump(),
        columns=data.columns,
        backbone=backbone.name,
        window=window,
        pooling=options.pooling or backbone.pooling,
        architecture=backbone.architecture,
    )


def _check_fit(backbone: Backbone, texts: list[str]) -> None:
    letters = [
        char for text in texts[:: 1 + len(texts) // 500] for char in text[:500] if char.isalpha()
    ]
    if (
        backbone.name == CHECKPOINTS["minilm"]
        and sum(not c.isascii() for c in letters) > len(letters) / 100
    ):
        notes.warning(
            "These texts may not be English, which is all that minilm knows. "
            "For other languages, use --backbone minilm-multilingual."
        )


def _check_exports(model: TextModel, manifest: TextManifest) -> None:
    """Find out before training, not after, that an unusual architecture cannot be exported."""
    architecture = manifest.architecture
    if (
        isinstance(architecture, Pretrained)
        and architecture.config["model_type"] not in _KNOWN_TO_EXPORT
    ):
        notes.info("Checking that this architecture exports to ONNX.")
        try:
            open_session(traced(model))
        except Exception as error:  # neither the exporter nor the runtime has a narrower base
            raise DactyloError(
                f"{manifest.backbone} cannot be exported to ONNX. Choose another --backbone."
            ) from error


def _settled(request: Request, steps_per_epoch: int, backbone: Backbone) -> Settings:
    """Large tables get a limit on the time."""
    epochs = default_epochs(steps_per_epoch, backbone.pretrained)
    minutes = _MINUTES_FOR_MANY if epochs * steps_per_epoch > _MANY_STEPS else None
    settings = request.settled(epochs=epochs, minutes=minutes, lr=backbone.lr)
    if not (request.epochs or request.minutes):
        limit = f", or {minutes} minutes if that is sooner" if minutes else ""
        notes.info(f"Training for {epochs} epochs{limit}. --epochs and --minutes change that.")
    return settings


def _smallest_as_good(
    manifest: TextManifest, graph: bytes, task: TextTask, data: TrainingData
) -> tuple[TextManifest, bytes, TextEvaluation | None]:
    """Each precision gets its own calibration and thresholds, and the rows decide between them."""
    if not data.valid:
        notes.info("Kept the float32 model, as there are no rows to check an int8 one on.")
        return manifest, graph, None
    plain, theirs = fitted(manifest, graph, task.valid, data.valid)
    small_graph = with_precision(graph, "int8")
    small, ours = fitted(manifest, small_graph, task.valid, data.valid)
    scores = f"int8 scores {ours.score:.3f}, and float32 {theirs.score:.3f}"
    if ours.score < theirs.score - INT8_MAY_LOSE:
        notes.info(f"Kept the float32 model: {scores}.")
        return plain, graph, theirs
    notes.info(f"Kept the int8 model: {scores}.")
    return small.model_copy(update={"precision": "int8"}), small_graph, ours
