"""Adapts a model to a few recordings without overfitting them.

A model would memorise a few takes, mostly of single letters, and forget the letters and spaces that
they lack. So their handshapes are composed into fresh phrases, with average shapes for the rest.
"""

from dataclasses import replace

import numpy as np

from dactylo.errors import logger
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.training_data import TrainingData
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import Handshapes, with_average_shapes
from dactylo.spelling.synth.harvest import extract_handshapes
from dactylo.spelling.synth.scenes import SceneComposer

MAX_CLIPS_TO_PERSONALIZE = 1000
"""A larger data set is fine-tuned on as it is."""

_CLIPS_PER_EPOCH = 384
_RECORDED_SHARE = 0.15
"""The share of an epoch that is the user's clips as they were recorded."""
_VARIED_SHARE = 0.5
"""The share of the synthetic clips whose handshapes are perturbed."""
_MAX_CLIP_SECONDS = 6


def personalize(data: TrainingData, decoder: Decoder, is_asl: bool) -> TrainingData:
    """Return `data` mixed with synthetic clips of the handshapes that `decoder` finds in it."""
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
