"""Composes the clips that training sees: phrases, single words and letters, and other signs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.arm import blend, raise_and_lower
from dactylo.spelling.synth.composer import film
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import Handshapes, Takes
from dactylo.spelling.synth.performance import perform, random_pace
from dactylo.spelling.synth.phrases import random_phrase
from dactylo.spelling.synth.signs import random_sign
from dactylo.spelling.synth.timeline import Motion, smooth_noise

_SCENES = {"phrase": 0.4, "fluent word": 0.28, "letter": 0.1, "sign": 0.18, "sign and word": 0.04}
"""Each kind of clip, with its probability."""
_MAX_PHRASE_LENGTH = 32
_LONE_DIGIT_PROBABILITY = 0.12
"""Low, so that a lone shape that could be a letter or a digit is read as the letter."""
_DOUBLE_Z_PROBABILITY = 0.06
"""A movement that is traced twice looks like no other double, and would be too rare by chance."""
_RECORDED_SIGN_PROBABILITY = 0.25
_REAL_JITTER_PROBABILITY = 0.4
_RECORDED_FRAMES_PER_FRAME = (0.35, 0.8)
"""The speeds at which recordings are played. Their frame rate is taken to be about 15."""


@dataclass(frozen=True)
class SceneComposer:
    """Makes clips whose hands stray from the table's, as those of unseen people do."""

    shapes: Handshapes

    def improvise(self, rng: np.random.Generator, max_seconds: float = 10) -> Clip:
        """Compose a random clip. Its phrase is empty if the hand does not spell."""
        scene = rng.choice(list(_SCENES), p=list(_SCENES.values()))
        signer = self.shapes.pick_signer(rng)
        while True:
            hand = Hand(self.shapes, signer, rng, varied=True)
            phrase, motion = self._perform(scene, hand, max_seconds, rng)
            frames = film(self._with_jitter(motion, rng), hand, rng)
            if fits_ctc(phrase, len(frames)):
                return Clip(_with_size_changes(frames, rng), phrase, signer, motion.shown)

    def _perform(
        self, scene: str, hand: Hand, max_seconds: float, rng: np.random.Generator
    ) -> tuple[str, Motion]:
        if scene == "sign":
            return "", raise_and_lower(self._sign(hand, rng), hand, rng)
        phrase, pace = self._random_text(scene, max_seconds, rng)
        if scene == "phrase" and rng.random() < 0.5:  # the hand starts and ends in the picture
            return phrase, perform(phrase, hand, pace, rng).render(rng)
        motion = perform(phrase, hand, pace, rng, bare=True).render(rng)
        if scene == "sign and word":
            first, second = [motion, self._sign(hand, rng)][:: rng.choice([1, -1])]
            motion = blend(first, second, rng.uniform(0.3, 0.6))
        # The arm drifts while it spells.
        drift = smooth_noise(len(motion.poses), 2, rng.uniform(0.7, 2), rng) * rng.uniform(0, 0.35)
        motion.poses[:, p.POSITION] += drift
        is_raised = scene != "letter" or rng.random() < 0.7
        return phrase, raise_and_lower(motion, hand, rng) if is_raised else motion

    def _random_text(
        self, scene: str, max_seconds: float, rng: np.random.Generator
    ) -> tuple[str, float]:
        """Sample a phrase, and its pace in seconds per letter."""
        characters = self.shapes.characters
        if scene == "letter":
            wants_digit = rng.random() < _LONE_DIGIT_PROBABILITY
            pool = [char for char in characters if char.isdigit() == wants_digit] or [*characters]
            return pool[rng.integers(len(pool))], rng.uniform(0.4, 2)
        if scene != "phrase":
            word = random_phrase(characters, int(rng.integers(2, 9)), rng).replace(" ", "")
            return word, 0.13 * 3.5 ** rng.random()
        seconds = 2 * (max_seconds / 2) ** rng.random()
        while True:
            pace = random_pace(rng)
            if 0 < (length := round(seconds / (1.1 * pace + 0.2))) <= _MAX_PHRASE_LENGTH:
                break
        phrase = random_phrase(characters, length, rng)
        if "z" in characters and len(phrase) > 1 and rng.random() < _DOUBLE_Z_PROBABILITY:
            at = rng.integers(len(phrase) - 1)
            phrase = phrase[:at] + "zz" + phrase[at + 2 :]
        return phrase, pace

    def _sign(self, hand: Hand, rng: np.random.Generator) -> Motion:
        """Play a recording of a hand that is not spelling, or make a sign up."""
        if not self._recordings or rng.random() > _RECORDED_SIGN_PROBABILITY:
            return Motion.without_text(random_sign(hand, rng))
        recording = self._recordings[rng.integers(len(self._recordings))]
        speed = rng.uniform(*_RECORDED_FRAMES_PER_FRAME)
        poses = _interpolate(recording, np.arange(0, len(recording) - 1, speed))
        poses[:, p.ROTATION] += rng.normal(0, 0.25, 3)
        return Motion.without_text(poses)

    def _with_jitter(self, motion: Motion, rng: np.random.Generator) -> Motion:
        """Add a tracker's errors: the jitter of a real hold, and brief glitches."""
        poses, count = motion.poses.copy(), len(motion.poses)
        if self._jitter and rng.random() < _REAL_JITTER_PROBABILITY:
            jitter = self._jitter[rng.integers(len(self._jitter))]
            frames = np.arange(count) * rng.uniform(*_RECORDED_FRAMES_PER_FRAME)
            there_and_back = np.abs(frames % (2 * len(jitter) - 2) - (len(jitter) - 1))
            poses += _interpolate(jitter, there_and_back).clip(-0.3, 0.3) * rng.uniform(1, 2)
        for start in rng.integers(count, size=rng.poisson(count / 150)):
            glitch = rng.standard_normal(p.SIZE) * p.NOISE_SCALE * rng.uniform(3, 9)
            poses[start : start + rng.integers(1, 4)] += glitch
        return motion._replace(poses=poses)

    @cached_property
    def _recordings(self) -> Takes:
        return [take for takes in self.shapes.not_spelling.values() for take in takes]

    @cached_property
    def _jitter(self) -> Takes:
        return [take for takes in self.shapes.jitter.values() for take in takes]


def _interpolate(poses: Floats, frames: Floats) -> Floats:
    """Sample `[frames, SIZE]` at fractional frame numbers."""
    before = np.minimum(frames.astype(int), len(poses) - 2)
    share = (frames - before).astype(np.float32)[:, None]
    return np.asarray(poses[before] * (1 - share) + poses[before + 1] * share)


def _with_size_changes(frames: Floats, rng: np.random.Generator) -> Floats:
    """Scale the hands about their wrists over time, as they come nearer and move away."""
    log_size = smooth_noise(len(frames), 1, rng.uniform(0.2, 1), rng) * rng.uniform(0, 0.15)
    wrists = frames[:, :, :1]
    return np.asarray(wrists + (frames - wrists) * np.exp(log_size)[:, :, None, None])
