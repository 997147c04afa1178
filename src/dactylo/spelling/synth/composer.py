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
from dactylo.spelling.synth.timeline import Motion, smooth_noise

_IDLE_HAND_PROBABILITY = 0.15
_MIRROR_PROBABILITY = 0.2
_MAX_RANDOM_PHRASE_LENGTH = 32


@dataclass(frozen=True)
class Composer:
    """Makes synthetic clips with known text, from the handshapes as they are.

    Its clips validate stored runs, so its random draws must not change. Training has `scenes.py`.
    """

    shapes: Handshapes

    def spell(self, phrase: str, rng: np.random.Generator, pace: float | None = None) -> Clip:
        """Compose a clip of the phrase, at `pace` seconds per letter or at a random pace."""
        signer = self.shapes.pick_signer(rng)
        hand = Hand(self.shapes, signer, rng, varied=False)
        motion = perform(phrase, hand, pace or random_pace(rng), rng).render(rng)
        return Clip(film(motion, hand, rng), phrase, signer, motion.shown)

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


def film(motion: Motion, hand: Hand, rng: np.random.Generator) -> Floats:
    """Place a motion in a picture, as frames `[frames, 2, 21, 3]`."""
    poses, _, hidden = motion
    drift = smooth_noise(len(poses), p.SIZE, rng.uniform(0.4, 1.5), rng) * p.NOISE_SCALE
    poses += drift * rng.uniform(0, 1.5)

    frames = no_hands(len(poses))
    frames[~hidden, 1] = p.to_points(poses[~hidden])
    if rng.random() < _IDLE_HAND_PROBABILITY:
        frames[:, 0] = _idle_hand(hand, len(poses), rng)
    # From palm lengths to picture widths, somewhere near the picture's middle.
    frames = frames * np.float32(rng.uniform(0.06, 0.13))
    frames[..., :2] += rng.uniform((0.3, 0.45), (0.5, 0.6))
    return mirrored(frames) if rng.random() < _MIRROR_PROBABILITY else frames


def _idle_hand(hand: Hand, frames: int, rng: np.random.Generator) -> Floats:
    """Return the hand that does not spell, `[frames, 21, 3]`: low, still, and at times lost."""
    poses = (
        hand.lowered(hand.random_still()) + smooth_noise(frames, p.SIZE, 1.0, rng) * p.NOISE_SCALE
    )
    poses[:, p.POSITION] -= 3, 1
    points = p.to_points(poses) * np.array([-1, 1, 1], np.float32)
    points[smooth_noise(frames, 1, 0.5, rng)[:, 0] > rng.uniform(0, 3)] = np.nan
    return points
