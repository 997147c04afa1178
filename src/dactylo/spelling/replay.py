"""A clip with the model's probabilities at each step, which a report plays back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import Floats, detected, upper_hand
from dactylo.spelling.decoding.decoder import Decoder, StepOutputs
from dactylo.spelling.results import Prediction

_MAX_REPLAYS = 4


@dataclass(frozen=True)
class Replay:
    """A clip's first 30 seconds."""

    prediction: Prediction
    hand: Floats
    """`[steps, 21, 2]`, NaN where there is no hand."""
    letters: dict[str, Floats]
    """For each character, its probability at each step: none for an encoder-decoder, or no hand."""


def choose_replays(predictions: Sequence[Prediction]) -> list[int]:
    """Return the indices of a few clips, from the worst to the best."""
    indices = sorted(range(len(predictions)), key=lambda index: -predictions[index].distance)
    # Most clips of a good model are right, and one of those is enough.
    num_wrong = sum(predictions[index].distance > 0 for index in indices)
    indices = indices[: max(_MAX_REPLAYS, num_wrong + 1)]
    ranks = np.linspace(0, len(indices) - 1, _MAX_REPLAYS).round().astype(int)
    return [indices[rank] for rank in dict.fromkeys(ranks.tolist())]


def make_replay(decoder: Decoder, clip: Clip, prediction: Prediction) -> Replay:
    hand = upper_hand(clip.frames[:MAX_WINDOW_FRAMES:FRAMES_PER_STEP, ..., :2])
    replay = Replay(prediction, hand, {})
    if not (decoder.aligns and detected(hand).any()):
        return replay
    probabilities = StepOutputs(*decoder.run(clip)).probabilities[: len(hand)]
    by_character = decoder.alphabet.without_blank(probabilities).T
    return replace(replay, letters=dict(zip(decoder.alphabet, by_character, strict=True)))
