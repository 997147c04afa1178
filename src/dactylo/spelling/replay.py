"""A clip beside what the model made of each moment, for a player to draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import Floats, upper_hand
from dactylo.spelling.decoding.decoder import Decoder, StepOutputs
from dactylo.spelling.results import Prediction

_CLIPS = 4


@dataclass(frozen=True)
class Replay:
    """A clip's first 30 seconds."""

    prediction: Prediction
    hand: Floats
    """`[steps, 21, 2]`, NaN where there is no hand."""
    letters: dict[str, Floats]
    """For each character, its probability at each step. An encoder-decoder has none."""


def choose_replays(predictions: Sequence[Prediction]) -> list[int]:
    """The places of a few clips from the worst to the best, of those in which anything was read."""
    places = [at for at, each in enumerate(predictions) if each.text]
    places.sort(key=lambda at: -predictions[at].distance)
    # Most clips of a good model are right, and one of those is enough.
    places = places[: max(_CLIPS, 1 + sum(predictions[at].distance > 0 for at in places))]
    if not places:
        return []
    ranks = np.linspace(0, len(places) - 1, _CLIPS).round().astype(int)
    return [places[rank] for rank in dict.fromkeys(ranks.tolist())]


def make_replay(decoder: Decoder, clip: Clip, prediction: Prediction) -> Replay:
    hand = upper_hand(clip.frames[:MAX_WINDOW_FRAMES:FRAMES_PER_STEP, ..., :2])
    played = Replay(prediction, hand, {})
    if not decoder.aligns:
        return played
    probabilities = StepOutputs(*decoder.run(clip)).probabilities[: len(hand)]
    by_character = decoder.alphabet.without_blank(probabilities).T
    return replace(played, letters=dict(zip(decoder.alphabet, by_character, strict=True)))
