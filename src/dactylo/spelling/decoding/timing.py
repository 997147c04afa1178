"""Finds when each decoded character was shown, and the model's confidence in it."""

from collections.abc import Iterator, Sequence

import numpy as np

from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.clip import FRAMES_PER_STEP
from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.decoding.beam_search import Spike
from dactylo.spelling.results import Character

_SHOWN_THRESHOLD = 0.2
"""A step belongs to a character's hold if `shown` gives it a higher probability than this."""


def add_times(
    spikes: Sequence[Spike], probs: Floats, shown: Floats, alphabet: Alphabet, frames: range
) -> Iterator[Character]:
    """Yield each spike as a character that spans its hold.

    `probs` and `shown`, both `[steps, classes]`, cover `frames`.
    """

    def seconds(step: int) -> float:
        return round(min(frames.start + step * FRAMES_PER_STEP, frames.stop) / FPS, 3)

    last_step = (len(frames) - 1) // FRAMES_PER_STEP  # a clip's final step may lie past its end
    previous_end = 0
    for index, spike in enumerate(spikes):
        next_spike = spikes[index + 1].step if index + 1 < len(spikes) else last_step + 1
        step = max(min(spike.step, last_step), previous_end)
        char_class = alphabet.class_of(spike.char)
        shown_steps = previous_end + np.flatnonzero(
            shown[previous_end:next_spike, char_class] > _SHOWN_THRESHOLD
        )
        start, end = step, step + 1
        if len(shown_steps):
            runs = np.split(shown_steps, np.flatnonzero(np.diff(shown_steps) > 1) + 1)
            run = min(runs, key=lambda run: np.abs(run - step).min())
            start, end = int(run[0]), int(run[-1]) + 1
        # The chance that the character is emitted at some step of its hold.
        missed = 1 - probs[min(start, step) : max(end, step + 1), char_class]
        confidence = max(1 - float(missed.prod()), spike.probability)
        yield Character(spike.char, seconds(start), seconds(end), round(min(confidence, 1.0), 4))
        previous_end = end
