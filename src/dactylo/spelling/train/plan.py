"""Planning a run: its clips, and the model that it starts from."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dactylo.errors import logger
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import BUILTIN, SpellingManifest
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.splits import (
    DataOptions,
    TrainingData,
    holds_handshapes,
    load_training_data,
)
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.inference import load_decoder
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.models.model import SpellingModel, build_model
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import Handshapes, with_average_shapes
from dactylo.spelling.synth.harvest import extract_handshapes
from dactylo.spelling.synth.scenes import SceneComposer
from dactylo.spelling.train.recipe import Recipe
from dactylo.training.checkpoint import load_weights
from dactylo.training.run import Identity, Run
from dactylo.training.trainer import Hardware, set_up

MAX_CLIPS_TO_PERSONALIZE = 1000
"""A larger data set is fine-tuned on as it is."""

_CLIPS_PER_EPOCH = 384
_RECORDED_SHARE = 0.15
"""The share of an epoch that is the user's clips as they were recorded."""
_VARIED_SHARE = 0.5
"""The share of the synthetic clips whose handshapes are perturbed."""
_MAX_CLIP_SECONDS = 6


@dataclass(frozen=True)
class Plan:
    """All that `fit` needs."""

    run: Run
    hardware: Hardware
    source: DataOptions
    data: TrainingData
    recipe: Recipe
    model: SpellingModel[Any]
    identity: Identity


def plan_run(source: DataOptions, recipe: Recipe, run: Run) -> Plan:
    """Read the data, and build or load the model that trains on it."""
    hardware, (preset, start, known) = set_up(run), recipe
    with hardware.processes.main_process_first():
        data = load_training_data(source, run.options, preset.architecture, known)
    if start and known:
        model, origin = _starting_model(start, preset.architecture, run)
        is_small = data.size <= MAX_CLIPS_TO_PERSONALIZE and not holds_handshapes(source.clips)
        if is_small and model.architecture.decoder_class().aligns:
            data = _personalize(data, load_decoder(start), known.is_asl)
        if not known.characters:
            model.replace_alphabet(data.alphabet)
        if added := "".join(sorted(data.characters - {*model.alphabet})):
            model.add_characters(added)
            logger.info(f"Adding {added!r} to the model's alphabet.")
    else:
        task_class = preset.architecture.torch_classes().task
        model, origin = task_class.new_model(preset.architecture, data), ""
    architecture = model.architecture if start else preset.architecture
    plan = {"architecture": architecture.model_dump(mode="json"), "warm_up": preset.warm_up}
    identity = Identity(data=data.fingerprint, start=origin, plan=plan, is_derived=data.is_derived)
    return Plan(run, hardware, source, data, recipe, model, identity)


def _starting_model(
    start: ModelFolder, architecture: Architecture, run: Run
) -> tuple[SpellingModel[Any], str]:
    """Load the model to fine-tune, and return it with what identifies it."""
    model = build_model(architecture, start.read(SpellingManifest).alphabet)
    load_weights(model, start)
    if start.path != BUILTIN:
        return model, hashlib.sha256(start.weights.read_bytes()).hexdigest()
    # The built-in model changes with dactylo. A checkpoint has every weight, and needs its shape.
    if (stored := run.stored_identity()).get("start") == "builtin":
        fields = model.architecture.model_dump(mode="json") | stored["plan"]["architecture"]
        if (architecture := model.architecture.model_validate(fields)) != model.architecture:
            model = build_model(architecture, model.alphabet)
    return model, "builtin"


def _personalize(data: TrainingData, decoder: Decoder, is_asl: bool) -> TrainingData:
    """Mix `data` with synthetic clips of the handshapes that `decoder` finds in it.

    A model would memorise a few takes, mostly of single letters, and forget the letters and spaces
    that they lack. So their handshapes are composed into phrases, with average shapes for the rest.
    """
    rng = np.random.default_rng(0)
    recorded = extract_handshapes((data.draw(index, rng) for index in range(data.size)), decoder)
    shapes = Handshapes(recorded.takes, is_asl=is_asl).limited_to(decoder.alphabet)
    if is_asl:
        shapes = with_average_shapes(shapes, decoder.alphabet)
    if not shapes.characters:
        return data
    logger.info(
        f"Found the hand's own shapes of {recorded.characters or 'no character'}. Training also on "
        "phrases composed from those"
        + (" and from average ones, so that no letter is forgotten." if is_asl else ".")
    )
    plain, varied = Composer(shapes), SceneComposer(shapes)

    def draw(_index: int, rng: np.random.Generator) -> Clip:
        if rng.random() < _RECORDED_SHARE:
            return data.draw(int(rng.integers(data.size)), rng)
        composer = varied if rng.random() < _VARIED_SHARE else plain
        return composer.improvise(rng, _MAX_CLIP_SECONDS)

    characters = data.characters | {" ", *shapes.characters}
    return replace(data, size=_CLIPS_PER_EPOCH, draw=draw, characters=characters, personal=True)
