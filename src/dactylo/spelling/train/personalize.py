"""Adapting a model to a few recordings, without teaching it that they are all there is.

A few takes, mostly of single letters, would be learned by heart, and the letters and spaces that
they lack would be forgotten. So their handshapes are strung into fresh phrases, with average ones
for the rest.
"""

from dataclasses import replace

import numpy as np

from dactylo.errors import logger
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.splits import TrainingData
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import Handshapes, read_handshapes
from dactylo.spelling.synth.harvest import extract_handshapes

MAX_CLIPS_TO_PERSONALIZE = 1000
"""More than these can teach a model by themselves."""

_CLIPS_AN_EPOCH = 384
_RECORDED, _VARIED = 0.15, 0.5
_LONGEST_SECONDS = 6


def personalize(data: TrainingData, decoder: Decoder) -> TrainingData:
    rng = np.random.default_rng(0)
    own = extract_handshapes((data.draw(index, rng) for index in range(data.size)), decoder)
    average = {f"average {name}": takes for name, takes in read_handshapes().takes.items()}
    shapes = Handshapes(average | own.takes).limited_to(decoder.alphabet)
    if not shapes.characters:
        return data
    logger.info(
        f"Found the hand's own shapes of {own.characters or 'no character'}. Training also on "
        "phrases composed from those and from average ones, so that no letter is forgotten."
    )
    plain, varied = Composer(shapes), Composer(shapes, varied=True)

    def draw(_index: int, rng: np.random.Generator) -> Clip:
        if rng.random() < _RECORDED:
            return data.draw(int(rng.integers(data.size)), rng)
        return (varied if rng.random() < _VARIED else plain).improvise(rng, _LONGEST_SECONDS)

    characters = data.characters | {" ", *shapes.characters}
    return replace(data, size=_CLIPS_AN_EPOCH, draw=draw, characters=characters, personal=True)
