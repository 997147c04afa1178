"""Finds which way is up from the hand that spells, for a picture that was recorded on its side.

The hand's lean proposes a turn, and a model must then read letters in the turned hand, because an
idle hand or another sign may point anywhere.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dactylo.modeldir import ModelFolder
from dactylo.spelling.alphabet import KAGGLE_ALPHABET, Alphabet
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import (
    FPS,
    TIPS,
    Floats,
    detected,
    handedness,
    no_hands,
    palm_size,
)
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.inference import load_decoder

SIDEWAYS_LETTERS = set("ghpq")
_UPRIGHT_LETTERS = set("abefimnostwy03456789")
"""Those that no sideways letter becomes when it is turned, as `h` becomes `u` and `q` a `c`."""

_UPRIGHT_DEGREES = (-35, 50)
"""How far a spelling hand leans. It leans further towards the body's midline, which is positive."""
_CLEARLY_UPRIGHT = 0.6
"""A hand that is upright in this share of its frames is never turned."""
_POINTING = 0.5
"""The index finger of a sideways letter outreaches the last two fingers by this many palms."""
_MIN_UPRIGHT_FRAMES = 4
_MIN_GAIN = 4
"""A turn must make this many times more frames upright, of those that do not point."""
_MIN_FRAMES = FPS // 2
"""A hand that is seen for fewer frames is not judged."""
_SURE = 0.8
"""An idle hand gives letters too, but not two different ones with this confidence."""


class Orientation:
    """Turns one clip or video upright, whole or a part at a time. Each window has a vote.

    The default `decoder` is the built-in model's. Only ASL is turned: another alphabet may hold
    any letter sideways.
    """

    def __init__(self, is_asl: bool, decoder: Decoder | None = None) -> None:
        self._is_asl, self._decoder = is_asl, decoder
        self._votes = Counter[int]()

    @property
    def quarters(self) -> int:
        """The right angles, clockwise, by which the frames so far must be turned."""
        return max(range(4), key=self._votes.__getitem__)

    def upright(self, clip: Clip, aspect: float) -> Clip:
        """Judge the next preprocessed frames, and return them as in the upright picture."""
        for start in range(0, len(clip.frames) if self._is_asl else 0, MAX_WINDOW_FRAMES):
            hands = hands_in(clip.frames[start : start + MAX_WINDOW_FRAMES])
            if hands and (vote := self._vote(hands[0])) is not None:
                self._votes[vote] += 1
        if not self.quarters:
            return clip
        body = None if clip.body is None else _in_turned_picture(clip.body, self.quarters, aspect)
        frames = _in_turned_picture(clip.frames, self.quarters, aspect)
        return replace(clip, frames=frames, body=body)

    def _vote(self, hand: Floats) -> int | None:
        """Return the turn that makes a hand, `[frames, 21, 3]`, upright, or None if in doubt."""
        if (share := is_upright(hand).mean()) > _CLEARLY_UPRIGHT:
            return 0
        upright = np.array([is_upright(turned(hand, quarters)) for quarters in range(4)])
        # A hand that points may be a sideways letter, and so says nothing of the picture.
        reach = _reach(hand)
        counts = upright[:, reach[:, 1] - reach[:, 3:].max(axis=1) < _POINTING].sum(axis=1)
        if counts[best := int(counts.argmax())] < _MIN_UPRIGHT_FRAMES:
            return None
        if best == 0:
            return 0
        if counts[best] <= _MIN_GAIN * counts[0] or upright[best].mean() <= 2 * share:
            return None
        decoder = self._decoder or _builtin_decoder()
        before, after = (sure_letters(decoder, each) for each in (hand, turned(hand, best)))
        # A model that was trained on turned landmarks reads them better as they are.
        is_worse = len(after - SIDEWAYS_LETTERS) < len(before - SIDEWAYS_LETTERS)
        return best if len(after) > 1 and after & _UPRIGHT_LETTERS and not is_worse else None


def may_be_asl(phrases: Iterable[str]) -> bool:
    """Return whether a data set's phrases, which may be blank, have only ASL's characters."""
    return all(map(Alphabet(KAGGLE_ALPHABET).covers, phrases))


@cache
def _builtin_decoder() -> Decoder:
    return load_decoder(ModelFolder(BUILTIN))


def hands_in(frames: Floats) -> list[Floats]:
    """List the hands of `[frames, 2, 21, 3]` that stay in view. The first changes shape most."""
    slots = np.flatnonzero(detected(frames).sum(axis=0) >= _MIN_FRAMES)
    hands = [frames[:, slot] for slot in slots]
    return sorted(hands, key=_shape_change, reverse=True) if hands[1:] else hands


def is_upright(hand: Floats) -> NDArray[np.bool_]:
    """Return a mask over those frames of `[frames, 21, 3]` in which the hand was detected."""
    points = _normalised(hand)
    side = 1 if handedness(points).sum() >= 0 else -1
    lean = np.degrees(np.arctan2(side * points[:, 9, 0], -points[:, 9, 1]))
    return np.asarray((_UPRIGHT_DEGREES[0] < lean) & (lean < _UPRIGHT_DEGREES[1]))


def sure_letters(decoder: Decoder, hand: Floats) -> set[str]:
    """Return the letters that are read with confidence in one hand, `[frames, 21, 3]`."""
    frames = no_hands(len(hand))
    frames[:, 1] = hand
    plain = replace(decoder, prior=None, words=None, only_words=False, characters="all")
    characters = plain.read(Clip(frames)).characters
    return {each.char for each in characters if each.confidence > _SURE} - {" "}


def turned(points: Floats, quarters: int) -> Floats:
    """Turn points `[..., 2 or 3]` clockwise about the origin, by so many right angles."""
    plane = (points[..., 0] + 1j * points[..., 1]) * 1j**quarters
    return np.concatenate([plane.real[..., None], plane.imag[..., None], points[..., 2:]], axis=-1)


def _in_turned_picture(points: Floats, quarters: int, aspect: float) -> Floats:
    """Turn points `[..., 2 or 3]` with their picture. Both are in their own picture's widths."""
    height, axes = 1 / aspect, points.shape[-1]
    origin = [(0, 0, 0), (height, 0, 0), (1, height, 0), (0, 1, 0)][quarters]
    width = height if quarters % 2 else 1
    return ((turned(points, quarters) + origin[:axes]) / width).astype(np.float32)


def _normalised(hands: Floats) -> Floats:
    """Return the detected hands of `[frames, 21, 3]`, centred on the wrist and in palm lengths."""
    hands = hands[detected(hands)]
    return np.asarray((hands - hands[:, :1]) / np.maximum(palm_size(hands), 1e-6)[:, None, None])


def _reach(hand: Floats) -> Floats:
    """Return each fingertip's distance from the wrist in palm lengths, `[detected frames, 5]`."""
    return np.asarray(np.linalg.norm(_normalised(hand)[:, TIPS], axis=-1))


def _shape_change(hand: Floats) -> float:
    reach = _reach(hand)
    return float(reach.std(axis=0).mean() * len(reach) ** 0.5)
