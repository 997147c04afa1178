"""A whole training run: from data and a preset to a finished model folder."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from dactylo.errors import logger
from dactylo.exporting.onnx import check_exporter
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import BUILTIN, SpellingManifest
from dactylo.spelling.data.composed_splits import Start
from dactylo.spelling.data.corpus import CachedClip
from dactylo.spelling.data.file_kinds import is_handshapes
from dactylo.spelling.data.splits import DataOptions, load_training_data
from dactylo.spelling.data.training_data import TrainingData
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.export.onnx import to_checked_onnx
from dactylo.spelling.inference import OnnxNetwork, load_decoder, make_decoder
from dactylo.spelling.metrics import evaluate_predictions, score_prediction
from dactylo.spelling.models.base import Preset
from dactylo.spelling.models.model import SpellingModel, build_model, load_model
from dactylo.spelling.models.registry import get_preset
from dactylo.spelling.replay import Replay, choose_replays, make_replay
from dactylo.spelling.results import Evaluation
from dactylo.spelling.train.personalize import MAX_CLIPS_TO_PERSONALIZE, personalize
from dactylo.training.config import TrainingConfig
from dactylo.training.devices import choose_device
from dactylo.training.distributed import init_process_group
from dactylo.training.results import TrainingResult, history_lines
from dactylo.training.state import stored_fingerprint
from dactylo.training.trainer import train

_CLIPS_TO_CHECK_EXPORT = 8
_FORMER_BUILTINS = {
    digest: get_preset("small", width).architecture
    for digest, width in [
        ("d63b5f5d875ea3f83dc8ec9166cf22a7c71a97fff4ee82d738f682576903cec7", 128),
        ("171d9279d9e113ed26377e6bc3b2555e840f37149aa42a6dadea3aa9b33725c7", 160),
    ]
}
"""The built-in models of earlier releases by their hashes, so that runs from them still resume."""


def run_training(
    data_options: DataOptions,
    preset: Preset,
    start: ModelFolder | None,
    config: TrainingConfig,
    device: str,
    folder: ModelFolder,
    resume: bool,
    new_alphabet: bool = False,
) -> tuple[TrainingResult, Evaluation | None, list[Replay]]:
    """Train a new model, or fine-tune the one in `start`, and write it to `folder`.

    With `new_alphabet`, the model reads the data's characters and none of `start`'s.
    Also returns the written model's evaluation on the validation clips, and some replays of them.
    """
    device_choice = choose_device(device)
    check_exporter()
    processes = init_process_group(device_choice.device)
    torch.manual_seed(config.seed)
    model, known = None, None
    if start:  # before the data, which may take long
        model, origin = _starting_point(start, folder if resume else None)
        preset = replace(preset, architecture=model.architecture)
        is_asl = not new_alphabet and start.read(SpellingManifest).is_asl
        known = Start("" if new_alphabet else model.alphabet, is_asl)
    architecture, task_class = preset.architecture, preset.architecture.torch_classes().task
    with processes.main_process_first():
        data = load_training_data(data_options, config, architecture, known)
    is_asl = known.is_asl if known else not data.from_photos
    if start and model:
        is_composed = data.from_photos or is_handshapes(data_options.path)
        is_small = data.size <= MAX_CLIPS_TO_PERSONALIZE and not is_composed
        if is_small and architecture.decoder_class().aligns:
            data = personalize(data, load_decoder(start), is_asl)
        if new_alphabet:
            model.replace_alphabet(data.alphabet)
        _add_new_characters(model, data)
    else:
        model, origin = task_class.new_model(architecture, data), architecture.model_dump_json()

    task = task_class(model, data, preset, config, origin, processes)
    result = train(task, config, device_choice, folder, resume)
    if not result.writes:
        return result, None, []

    graph = _export(model, data)
    decoder = make_decoder(OnnxNetwork(graph), model.architecture, model.alphabet, preset.language)
    evaluation, replays = _validate(decoder, data)
    if evaluation:
        metrics = {"score": evaluation.score, "exact": evaluation.exact}
        by_character = evaluation.by_character if data.from_photos else {}
        result = replace(result, validation=result.validation | metrics, by_character=by_character)
    recipe = {
        "warm_up": preset.warm_up,
        "from": start and start.name,
        "supplemental": data_options.supplemental,
        "own_alphabet": not is_asl,
    }
    manifest = SpellingManifest(
        architecture=model.architecture,
        alphabet=model.alphabet,
        columns=model.architecture.columns,
        language=preset.language,
        training=result.record(config, data_options.path.resolve().name, task.fingerprint)
        | {name: value for name, value in recipe.items() if value},
        validation=result.validation,
    )
    folder.finish(manifest, graph, save(model.state_dict()), history=history_lines(result.history))
    return result, evaluation, replays


def _starting_point(
    start: ModelFolder, resumed: ModelFolder | None
) -> tuple[SpellingModel[Any], str]:
    """Load the model to fine-tune, and return it with the hash that identifies it."""
    model = load_model(start)
    if resumed and start.path == BUILTIN:
        origin = stored_fingerprint(resumed.checkpoint).rpartition(" ")[2]
        if origin in _FORMER_BUILTINS:  # the checkpoint has every weight, and needs only the shape
            return build_model(_FORMER_BUILTINS[origin], model.alphabet), origin
    return model, hashlib.sha256(start.weights.read_bytes()).hexdigest()


def _add_new_characters(model: SpellingModel[Any], data: TrainingData) -> None:
    if added := "".join(sorted(data.characters - {*model.alphabet})):
        model.add_characters(added)
        logger.info(f"Adding {added!r} to the model's alphabet.")


def _export(model: SpellingModel[Any], data: TrainingData) -> bytes:
    logger.info("Exporting to ONNX.")
    rng = np.random.default_rng(0)
    clips = [data.draw(index, rng) for index in range(min(data.size, _CLIPS_TO_CHECK_EXPORT))]
    graph, difference = to_checked_onnx(model, clips)
    logger.info(f"The export agrees with the model to within {difference:.0e}.")
    return graph


def _validate(decoder: Decoder, data: TrainingData) -> tuple[Evaluation | None, list[Replay]]:
    """Evaluate the exported graph on the validation clips, as `dactylo evaluate` would."""
    predictions = []
    for each in data.valid:
        clip = data.load(each)
        origin = each.origin if isinstance(each, CachedClip) else None
        text = decoder.read(clip).text
        predictions.append(score_prediction(clip.phrase, text, clip.signer, origin))
    if not predictions:
        return None, []
    replays = [
        make_replay(decoder, data.load(data.valid[index]), predictions[index])
        for index in choose_replays(predictions)
    ]
    return evaluate_predictions(predictions), replays
