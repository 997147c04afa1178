"""Composes the clips that training sees: sentences, single words and letters, and other signs."""

import re
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.arm import blend, raise_and_lower
from dactylo.spelling.synth.composer import film
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import Handshapes, Takes
from dactylo.spelling.synth.performance import perform, random_pace
from dactylo.spelling.synth.phrases import random_phrase, random_sentence
from dactylo.spelling.synth.signs import random_sign
from dactylo.spelling.synth.timeline import Motion, smooth_noise

_SCENES = {
    "phrase": 0.29,
    "sentence": 0.18,
    "fluent word": 0.19,
    "letter": 0.08,
    "sign": 0.15,
    "signing": 0.11,
}
"""Each kind of clip, with its probability."""
_CAREFUL_LAXNESS = 0.55
"""Someone who pauses between words also keeps closer to the posed forms of the letters."""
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
        """Compose a random clip. Its phrase is empty if the hand does not spell.

        A word has a space on each side where it meets other signing, even at the phrase's ends. So
        a model learns to end the word whatever it makes of the sign.
        """
        scene = rng.choice(list(_SCENES), p=list(_SCENES.values()))
        signer = self.shapes.pick_signer(rng)
        laxness = _CAREFUL_LAXNESS if scene == "phrase" else 1.0
        while True:
            hand = Hand(self.shapes, signer, rng, varied=True, laxness=laxness)
            phrase, motion = self._perform(scene, hand, max_seconds, rng)
            frames = film(self._with_jitter(motion, rng), hand, rng)
            if fits_ctc(phrase, len(frames)):
                return Clip(_with_size_changes(frames, rng), phrase, signer, motion.shown)

    def _perform(
        self, scene: str, hand: Hand, max_seconds: float, rng: np.random.Generator
    ) -> tuple[str, Motion]:
        if scene == "sign":
            return "", raise_and_lower(self._sign(hand, rng), hand, rng)
        if scene == "signing":
            return self._signing(hand, rng)
        phrase, pace = self._random_text(scene, max_seconds, rng)
        if scene == "phrase" and rng.random() < 0.5:  # the hand starts and ends in the picture
            return phrase, perform(phrase, hand, pace, rng).render(rng)
        motion = perform(phrase, hand, pace, rng, bare=True, run_on=scene == "sentence").render(rng)
        # The arm drifts while it spells.
        drift = smooth_noise(len(motion.poses), 2, rng.uniform(0.7, 2), rng) * rng.uniform(0, 0.35)
        if scene == "fluent word" and rng.random() < 0.25:  # and may sweep outwards
            drift[:, 0] -= np.linspace(0, rng.uniform(0.3, 1.8), len(drift))
        motion.poses[:, p.POSITION] += drift
        is_raised = scene not in ("letter", "sentence") or rng.random() < 0.6
        return phrase, raise_and_lower(motion, hand, rng) if is_raised else motion

    def _signing(self, hand: Hand, rng: np.random.Generator) -> tuple[str, Motion]:
        """String signs and spelled words together, mostly with the hand in view throughout."""
        texts, motions, rests = list[str](), [], rng.random() < 0.5
        for _ in range(rng.integers(2, 4 if rests else 6)):
            if rng.random() < 0.45 and not any(texts[-1:]):
                word, pace = self._random_text("fluent word", 0, rng)
                motion = perform(word, hand, pace, rng, bare=True).render(rng)
            else:
                word, motion = "", self._sign(hand, rng)
            motion.poses[:, p.POSITION] += rng.normal(0, rng.uniform(0, 1.5), 2)
            if rests:
                poses, shown, hidden = raise_and_lower(motion, hand, rng)
                motion = Motion(poses[~hidden], shown[~hidden], hidden[~hidden])
            texts.append(word)
            motions.append(motion)
        joined = reduce(lambda first, second: blend(first, second, rng.uniform(0, 0.5)), motions)
        phrase = re.sub(" {3,}", "  ", " ".join(text or " " for text in texts))
        return re.sub("^ +| +$", " ", phrase) if any(texts) else "", joined

    def _random_text(
        self, scene: str, max_seconds: float, rng: np.random.Generator
    ) -> tuple[str, float]:
        """Sample a phrase, and its pace in seconds per letter."""
        characters = self.shapes.characters
        if scene == "letter":
            wants_digit = rng.random() < _LONE_DIGIT_PROBABILITY
            pool = [char for char in characters if char.isdigit() == wants_digit] or [*characters]
            return pool[rng.integers(len(pool))], rng.uniform(0.4, 2)
        if scene == "sentence":
            pace = 0.13 * 3.3 ** rng.random()
            length = rng.uniform(5, min(max_seconds / 2 / pace, 24))
            return random_sentence(characters, round(length), rng), pace
        if scene == "fluent word":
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
