"""When each character was shown, and how sure the model is of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.clip import FRAMES_PER_STEP
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.decoding.beam_search import Spike
from dactylo.spelling.decoding.decoder import StepOutputs
from dactylo.spelling.results import Character

_SHOWN = 0.2


def add_times(
    spikes: Sequence[Spike], outputs: StepOutputs, alphabet: Alphabet, frames: range
) -> Iterator[Character]:
    """Widen each spike to the hold that it belongs to. `frames` is what `outputs` cover."""

    def seconds(step: int) -> float:
        return round(min(frames.start + step * FRAMES_PER_STEP, frames.stop) / FPS, 3)

    last = (len(frames) - 1) // FRAMES_PER_STEP  # a clip's final step may lie past its end
    free = 0
    for place, spike in enumerate(spikes):
        limit = spikes[place + 1].step if place + 1 < len(spikes) else last + 1
        step = max(min(spike.step, last), free)
        own = alphabet.class_of(spike.char)
        held = free + np.flatnonzero(outputs.shown[free:limit, own] > _SHOWN)
        start, end = step, step + 1
        if len(held):
            runs = np.split(held, np.flatnonzero(np.diff(held) > 1) + 1)
            run = min(runs, key=lambda run: np.abs(run - step).min())
            start, end = int(run[0]), int(run[-1]) + 1
        # The chance that the character is emitted at some step of its hold.
        missed = -np.expm1(outputs.log_probs[min(start, step) : max(end, step + 1), own])
        confidence = max(1 - float(missed.prod()), spike.probability)
        yield Character(spike.char, seconds(start), seconds(end), round(min(confidence, 1.0), 4))
        free = end
