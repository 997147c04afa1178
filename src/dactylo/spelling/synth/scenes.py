"""Composes the clips that training sees: sentences, single words and letters, and other signs.

A sign is a handshape, an orientation and a movement. A spelled letter faces the viewer and stays
where it is, so a made-up sign turns away from the viewer, or moves, or both.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.composer import film, random_phrase, random_sentence
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import Handshapes, Takes
from dactylo.spelling.synth.performance import perform, random_pace
from dactylo.spelling.synth.timeline import Motion, blend, ease, raise_and_lower, smooth_noise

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


_ORIENTATIONS = np.array(
    [
        (0.0, 0.1, 0.2),  # palm to the viewer, as in spelling
        (0.2, 0.0, 1.5),  # palm to the side
        (0.5, -0.2, 2.9),  # palm to the signer, fingers up
        (1.3, 0.0, 3.0),  # palm to the signer, fingers across
        (1.3, 0.6, 1.5),  # palm down, fingers across
        (0.3, 1.2, 0.3),  # palm down, fingers forwards
        (0.5, 1.1, 1.6),  # palm to the side, fingers forwards
        (0.7, 1.0, 3.0),  # palm up
    ]
)
"""Roll, pitch and twist."""
_ORIENTATION_PROBABILITIES = (0.16, 0.2, 0.24, 0.14, 0.06, 0.07, 0.07, 0.06)

_FINGER_BENDS = np.array([(0.1, 0.15, 0.2), (1.1, 1.3, 1.4), (0.2, 1.4, 2.3), (1.3, 2.8, 3.4)])
"""Each bone's angle from the palm, in a finger that is straight, bent, hooked and closed."""
_STRAIGHT, _BENT, _HOOKED, _CLOSED = range(4)
_SIGN_HANDSHAPES = (
    *[(_STRAIGHT,) * 4] * 4,
    *[(_BENT,) * 4] * 2,
    (_HOOKED,) * 4,
    (_CLOSED,) * 4,
    *[(_STRAIGHT, _CLOSED, _CLOSED, _CLOSED)] * 2,
    (_HOOKED, _HOOKED, _CLOSED, _CLOSED),
    (_STRAIGHT, _BENT, _STRAIGHT, _STRAIGHT),
    (_STRAIGHT, _CLOSED, _CLOSED, _STRAIGHT),
)
"""Common ones, by finger. The commonest are listed several times."""

Movement = Callable[[Floats, Floats, Hand, np.random.Generator], Floats]
"""Takes a pose and the time from 0 to 1, `[frames]`, and returns offsets `[frames, SIZE]`."""


def random_sign(hand: Hand, rng: np.random.Generator) -> Floats:
    """Make up a sign, and return its poses `[frames, SIZE]`."""
    pose = _random_handshape(hand, rng)
    orientation = rng.choice(len(_ORIENTATIONS), p=_ORIENTATION_PROBABILITIES)
    pose[p.ROTATION] = rng.normal(_ORIENTATIONS[orientation], (0.3, 0.3, 0.35))
    before, during, after = rng.uniform((0, 0.4, 0), (0.3, 1.3, 0.5))
    time = (np.arange(-before, during + after, 1 / FPS) / during).clip(0, 1).astype(np.float32)

    movement = _MOVEMENTS[rng.integers(len(_MOVEMENTS))]
    # A hand that is turned away needs little movement to be no letter.
    size = 1 if orientation < 2 else rng.uniform(0.25, 1.1)
    poses: Floats = pose + size * movement(pose, time, hand, rng)
    if rng.random() < 0.3:
        poses += rng.uniform(0.3, 1) * _travel(pose, time, hand, rng)
    return poses.astype(np.float32)


def _random_handshape(hand: Hand, rng: np.random.Generator) -> Floats:
    pose = hand.random_still()
    if rng.random() < 0.6:
        thumb = pose[p.THUMB_POINTS].copy()
        pose = hand.relaxed(pose, 1)
        fingers = _FINGER_BENDS[list(_SIGN_HANDSHAPES[rng.integers(len(_SIGN_HANDSHAPES))])]
        pose[p.BEND] = fingers.ravel() + rng.normal(0, 0.12, 12)
        pose[p.SPREAD] *= rng.uniform(0, 1.8)
        pose[p.THUMB_POINTS] += rng.random() ** 2 * (thumb - pose[p.THUMB_POINTS])
    return pose


def _direction(rng: np.random.Generator) -> Floats:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _cycles(time: Floats, rng: np.random.Generator) -> Floats:
    """Go from 0 to 1 and back, two to four times, `[frames, 1]`."""
    return np.asarray(0.5 - 0.5 * np.cos(2 * np.pi * rng.uniform(1.8, 3.6) * time))[:, None]


def _travel(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Move along a line or an arc, and turn on the way."""
    offsets, share = np.zeros((len(time), p.SIZE)), ease(time)[:, None]
    path = _direction(rng) * rng.uniform(1.3, 4)
    bulge = np.array([-path[1], path[0]]) * rng.normal(0, 0.25)
    offsets[:, p.POSITION] = share * path + np.sin(np.pi * share) * bulge
    offsets[:, p.ROTATION] = share * rng.normal(0, (0.4, 0.5, 0.6))
    return offsets


def _tap(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Move back and forth."""
    offsets, share = np.zeros((len(time), p.SIZE)), _cycles(time, rng)
    offsets[:, p.POSITION] = share * _direction(rng) * rng.uniform(0.4, 1.4)
    offsets[:, p.ROTATION] = share * rng.normal(0, 0.2, 3)
    return offsets


def _circle(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    offsets = np.zeros((len(time), p.SIZE))
    angle = rng.choice([-2, 2]) * np.pi * rng.uniform(1.2, 3) * time + rng.uniform(0, 2 * np.pi)
    offsets[:, p.POSITION] = np.stack([np.cos(angle), np.sin(angle)], 1) * rng.uniform(0.25, 0.9, 2)
    return offsets


def _shake(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Wag, nod or twist at the wrist."""
    offsets = np.zeros((len(time), p.SIZE))
    offsets[:, rng.integers(3), None] = (_cycles(time, rng) - 0.3) * rng.uniform(0.5, 1.2)
    offsets[:, p.POSITION] = offsets[:, p.ROTATION] @ rng.normal(0, 0.4, (3, 2))
    return offsets


def _squeeze(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Open and close the fingers several times."""
    offsets = np.zeros((len(time), p.SIZE))
    change = (_random_handshape(hand, rng) - pose)[p.SHAPE]
    offsets[:, p.SHAPE] = _cycles(time, rng) * change * rng.uniform(0.4, 1)
    return offsets


def _throw(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Change the handshape once, while travelling."""
    offsets = _travel(pose, time, hand, rng)
    change = (_random_handshape(hand, rng) - pose)[p.SHAPE]
    offsets[:, p.SHAPE] = ease(2 * time - rng.random())[:, None] * change
    return offsets


_MOVEMENTS: tuple[Movement, ...] = (_travel, _travel, _tap, _tap, _circle, _shake, _squeeze, _throw)
