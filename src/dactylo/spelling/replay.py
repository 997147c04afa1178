"""A clip with the model's probabilities at each step, which a report or a notebook plays back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dactylo.display import Displayable
from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import FPS, Floats, detected, upper_hand
from dactylo.spelling.decoding.decoder import Decoder, StepOutputs
from dactylo.spelling.results import Character, Prediction

_MAX_REPLAYS = 4
_STEPS_A_SECOND = FPS / FRAMES_PER_STEP
_HAND_SHARE, _MAX_HAND_SHARE = 0.7, 0.94
"""How much of its square an open hand usually fills, and how much any hand may."""
_CAMERA_LAG = 0.25 * _STEPS_A_SECOND
"""The view follows the hand so slowly that a j, a z or a slide still shows as movement."""
_MAX_STILLS, _UNTIMED_STILLS = 36, 8


@dataclass(frozen=True)
class Replay(Displayable):
    """A clip's first 30 seconds, at 15 steps a second, with what was read."""

    prediction: Prediction
    hand: Floats
    """`[steps, 21, 2]`, NaN where there is no hand."""
    letters: dict[str, Floats]
    """For each character, its probability at each step: none for an encoder-decoder, or no hand."""
    characters: tuple[Character, ...] = ()

    def framed_hand(self) -> Floats:
        """Return `hand` in a square from 0 to 1, as a camera that follows it would see it."""
        framed, steps = self.hand.copy(), np.flatnonzero(detected(self.hand))
        if not len(steps):
            return framed
        hand = self.hand[steps]
        low, high = hand.min(axis=1, keepdims=True), hand.max(axis=1, keepdims=True)
        size = (high - low).max(axis=2, keepdims=True)
        side = np.maximum(np.quantile(size, 0.8) / _HAND_SHARE, size / _MAX_HAND_SHARE) + 1e-9
        weights = np.exp(-0.5 * ((steps[:, None] - steps) / _CAMERA_LAG) ** 2)
        centre = np.tensordot(weights / weights.sum(axis=1, keepdims=True), (low + high) / 2, 1)
        reach = side * _MAX_HAND_SHARE / 2
        framed[steps] = 0.5 + (hand - np.clip(centre, high - reach, low + reach)) / side
        return framed

    def stills(self) -> list[tuple[str, Floats]]:
        """Return the framed hand at each character, or at even times if none has a time."""
        hand, steps = self.framed_hand(), np.flatnonzero(detected(self.hand))
        moments = [
            (each.char, (each.start + each.end) / 2 * _STEPS_A_SECOND)
            for each in self.characters
            if each.char != " " and each.start is not None and each.end is not None
        ]
        moments = [each for each in moments if each[1] <= len(hand)][:_MAX_STILLS] or [
            (f"{step / _STEPS_A_SECOND:.1f} s", step)
            for step in steps[:: -(-len(steps) // _UNTIMED_STILLS)]
        ]
        return [(name, hand[steps[abs(steps - step).argmin()]]) for name, step in moments]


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
