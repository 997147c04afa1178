"""Composes a clip from handshapes, as a camera and a hand tracker would have recorded it."""

from dataclasses import dataclass

import numpy as np

from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import Floats, mirrored, no_hands
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import Handshapes
from dactylo.spelling.synth.performance import perform, random_pace
from dactylo.spelling.synth.phrases import random_phrase
from dactylo.spelling.synth.timeline import smooth_noise

_DRIFT = np.zeros(p.SIZE, np.float32)
"""The scale of the slow noise on each value of a pose, in radians or palm lengths."""
_DRIFT[p.ROTATION] = 0.06
_DRIFT[p.POSITION] = 0.07
_DRIFT[p.THUMB_POINTS] = 0.012
_DRIFT[p.BEND] = 0.05

_IDLE_HAND_PROBABILITY = 0.15
_MIRROR_PROBABILITY = 0.2
_MAX_RANDOM_PHRASE_LENGTH = 32


@dataclass(frozen=True)
class Composer:
    """Makes synthetic clips with known text. `varied` perturbs the shapes, for training."""

    shapes: Handshapes
    varied: bool = False

    def spell(self, phrase: str, rng: np.random.Generator, pace: float | None = None) -> Clip:
        """Compose a clip of the phrase, at `pace` seconds per letter or at a random pace."""
        signer = self.shapes.pick_signer(rng)
        hand = Hand(self.shapes, signer, rng, self.varied)
        poses, shown, hidden = perform(phrase, hand, pace or random_pace(rng), rng).render(rng)
        drift = smooth_noise(len(poses), p.SIZE, rng.uniform(0.4, 1.5), rng) * _DRIFT
        poses += drift * rng.uniform(0, 1.5)

        frames = no_hands(len(poses))
        frames[~hidden, 1] = p.to_points(poses[~hidden])
        if rng.random() < _IDLE_HAND_PROBABILITY:
            frames[:, 0] = _idle_hand(hand, len(poses), rng)
        # From palm lengths to picture widths, somewhere near the picture's middle.
        frames = frames * np.float32(rng.uniform(0.06, 0.13))
        frames[..., :2] += rng.uniform((0.3, 0.45), (0.5, 0.6))
        if rng.random() < _MIRROR_PROBABILITY:
            frames = mirrored(frames)
        return Clip(frames, phrase, signer, shown)

    def improvise(self, rng: np.random.Generator, max_seconds: float = 12) -> Clip:
        """Compose a clip of a random phrase that lasts from about 2 seconds to `max_seconds`."""
        seconds = 2 * (max_seconds / 2) ** rng.random()  # log-uniform
        while True:
            pace = random_pace(rng)
            length = round((seconds - 1) / (1.1 * pace + 0.2))
            if 0 < length <= _MAX_RANDOM_PHRASE_LENGTH:
                clip = self.spell(random_phrase(self.shapes.characters, length, rng), rng, pace)
                if fits_ctc(clip.phrase, len(clip.frames)):
                    return clip


def _idle_hand(hand: Hand, frames: int, rng: np.random.Generator) -> Floats:
    """Return the hand that does not spell, `[frames, 21, 3]`: low, still, and at times lost."""
    poses = hand.lowered(hand.random_still()) + smooth_noise(frames, p.SIZE, 1.0, rng) * _DRIFT
    poses[:, p.POSITION] -= 3, 1
    points = p.to_points(poses) * np.array([-1, 1, 1], np.float32)
    points[smooth_noise(frames, 1, 0.5, rng)[:, 0] > rng.uniform(0, 3)] = np.nan
    return points
