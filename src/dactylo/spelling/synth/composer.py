"""Composed clips: handshapes strung together, as a camera and a tracker would report them."""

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
_DRIFT[p.TURN], _DRIFT[p.PLACE], _DRIFT[p.THUMB_POINTS], _DRIFT[p.BEND] = 0.06, 0.07, 0.012, 0.05


@dataclass(frozen=True)
class Composer:
    """Makes clips with known text. `varied` strays from the table's shapes, for training."""

    shapes: Handshapes
    varied: bool = False

    def spell(self, phrase: str, rng: np.random.Generator, pace: float | None = None) -> Clip:
        """A clip of the phrase at `pace` seconds a letter, or at a random pace."""
        signer = self.shapes.pick_signer(rng)
        hand = Hand(self.shapes, signer, rng, self.varied)
        poses, shown, hidden = perform(phrase, hand, pace or random_pace(rng), rng).render(rng)
        poses += (
            smooth_noise(len(poses), p.SIZE, rng.uniform(0.4, 1.5), rng)
            * _DRIFT
            * rng.uniform(0, 1.5)
        )

        frames = no_hands(len(poses))
        frames[~hidden, 1] = p.to_points(poses[~hidden])
        if rng.random() < 0.15:
            frames[:, 0] = _idle_hand(hand, len(poses), rng)
        frames = frames * np.float32(rng.uniform(0.06, 0.13))
        frames[..., :2] += rng.uniform((0.3, 0.45), (0.5, 0.6))
        return Clip(mirrored(frames) if rng.random() < 0.2 else frames, phrase, signer, shown)

    def improvise(self, rng: np.random.Generator, longest: float = 12) -> Clip:
        """A clip of a random phrase, from some 2 to `longest` seconds long."""
        seconds = 2 * (longest / 2) ** rng.random()
        while True:
            pace = random_pace(rng)
            length = round((seconds - 1) / (1.1 * pace + 0.2))
            if 0 < length <= 32:
                clip = self.spell(random_phrase(self.shapes.characters, length, rng), rng, pace)
                if fits_ctc(clip.phrase, len(clip.frames)):
                    return clip


def _idle_hand(hand: Hand, frames: int, rng: np.random.Generator) -> Floats:
    """The other hand, `[frames, 21, 3]`: low, nearly still, and not always found."""
    poses = hand.lowered(hand.other()) + smooth_noise(frames, p.SIZE, 1.0, rng) * _DRIFT
    poses[:, p.PLACE] -= 3, 1
    points = p.to_points(poses) * np.array([-1, 1, 1], np.float32)
    points[smooth_noise(frames, 1, 0.5, rng)[:, 0] > rng.uniform(0, 3)] = np.nan
    return points
