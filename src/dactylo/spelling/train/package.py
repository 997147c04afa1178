"""Packaging a fitted model as a folder: its ONNX graph, and that graph's validation scores."""

from dataclasses import replace
from typing import Any

import numpy as np
from safetensors.torch import save

from dactylo.errors import logger
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.cache import CachedClip
from dactylo.spelling.data.dataset import name_of
from dactylo.spelling.data.splits import TrainingData
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.export.onnx import to_checked_onnx
from dactylo.spelling.inference import OnnxNetwork, make_decoder
from dactylo.spelling.metrics import evaluate_predictions, score_prediction
from dactylo.spelling.models.model import SpellingModel
from dactylo.spelling.replay import Replay, choose_replays, make_replay
from dactylo.spelling.results import Evaluation
from dactylo.spelling.train.fit import Fitted
from dactylo.training.results import TrainingResult, history_lines

_CLIPS_TO_CHECK_EXPORT = 8


def package(fitted: Fitted) -> tuple[TrainingResult, Evaluation | None, list[Replay]]:
    """Export and write a fitted model. Also return its evaluation, and replays of some clips."""
    plan, config, result = fitted
    if not result.writes:
        return result, None, []
    model, data, (preset, start, known) = plan.model, plan.data, plan.recipe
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
        "supplemental": plan.source.supplemental,
        "own_alphabet": not known.is_asl if known else data.from_photos,
    }
    manifest = SpellingManifest(
        architecture=model.architecture,
        alphabet=model.alphabet,
        columns=model.architecture.columns,
        language=preset.language,
        training=result.record(config, name_of(plan.source.clips).resolve().name, plan.identity)
        | {name: value for name, value in recipe.items() if value},
        validation=result.validation,
    )
    weights, history = save(model.state_dict()), history_lines(result.history)
    plan.run.folder.finish(manifest, graph, weights, history=history)
    return result, evaluation, replays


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
