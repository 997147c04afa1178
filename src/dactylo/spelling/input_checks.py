"""Finds input that a model would misread with confidence, so that a note can say so."""

import numpy as np

from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, PAUSE_FRAMES, Clip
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

SIDEWAYS = "the hand lies sideways or upside down. If the picture is turned, turn it upright"
TWO_SPELLERS = "two hands spell at once, and only one is read. Crop the picture to one person"

_MAX_LOW_FPS = 8.5
_UPRIGHT_DEGREES = (-35, 50)
"""How far a spelling hand leans. It leans further towards the body's midline, which is positive."""
_LOW_SHARE, _HIGH_SHARE = 0.2, 0.6
"""Of a phrase's frames, in which the hand is upright. Between them, the reading decides."""
_SIDEWAYS_LETTERS = set("ghpq")
_MIN_FRAMES = FPS // 2
"""A hand that is seen for fewer frames is not judged."""
_SURE = 0.8
"""An idle hand gives letters too, but not two different ones with this confidence."""


def low_rate_note(fps: float) -> str | None:
    if fps >= _MAX_LOW_FPS:
        return None
    return (
        f"at {round(fps, 1):g} frames a second, letters are added or missed. Record at 15 or more"
    )


class InputChecker:
    """Watches the frames of one clip or video, a phrase or a window at a time."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._window: list[Floats] = []
        self._frames_without_hand = self._judged_frames = self._sideways_frames = 0
        self._has_two_spellers = False

    def push(self, frames: Floats) -> None:
        """Add a video's next frames, `[n, 2, 21, 3]` at 30 fps in stable slots."""
        for frame in frames:
            seen = detected(frame).any()
            self._frames_without_hand = 0 if seen else self._frames_without_hand + 1
            if seen or self._window:
                self._window.append(frame)
            if self._frames_without_hand == PAUSE_FRAMES or len(self._window) == MAX_WINDOW_FRAMES:
                self.end_phrase()

    def end_phrase(self) -> None:
        if self._window:
            self.add_phrase(np.stack(self._window))
        self._window = []

    def add_phrase(self, frames: Floats) -> None:
        """Judge frames `[n, 2, 21, 3]`, of which a model reads only one hand."""
        slots = np.flatnonzero(detected(frames).sum(axis=0) >= _MIN_FRAMES).tolist()
        if not slots:
            return
        hands = [frames[:, slot] for slot in slots]
        speller = max(hands, key=_shape_change)
        self._judged_frames += len(frames)
        self._sideways_frames += len(frames) if self._is_sideways(speller) else 0
        if len(hands) == 2 and all(_upright_share(hand) > _LOW_SHARE for hand in hands):
            self._has_two_spellers |= all(len(self._sure_letters(hand)) > 1 for hand in hands)

    def note(self, fps: float) -> str | None:
        """Say why the text that was read from input at `fps` may be wrong, or return None."""
        self.end_phrase()
        notes = [
            SIDEWAYS if 2 * self._sideways_frames > self._judged_frames else None,
            TWO_SPELLERS if self._has_two_spellers else None,
            low_rate_note(fps) if self._judged_frames else None,
        ]
        return "; ".join(filter(None, notes)) or None

    def _is_sideways(self, hand: Floats) -> bool:
        """Judge a hand, `[frames, 21, 3]`. Leaning is not enough, as some letters lean."""
        if (share := _upright_share(hand)) > _HIGH_SHARE:
            return False
        upright = max((turned(hand, quarters) for quarters in (1, 2, 3)), key=_upright_share)
        letters = self._sure_letters(hand)
        if share < _LOW_SHARE and not letters <= _SIDEWAYS_LETTERS:
            return True
        gain = len(self._sure_letters(upright)) - len(letters)
        return _upright_share(upright) > share and gain >= (1 if share < _LOW_SHARE else 2)

    def _sure_letters(self, hand: Floats) -> set[str]:
        frames = no_hands(len(hand))
        frames[:, 1] = hand
        characters = self._decoder.read(Clip(frames)).characters
        return {each.char for each in characters if each.confidence > _SURE} - {" "}


def turned(hand: Floats, quarters: int) -> Floats:
    """Turn points `[..., 3]` clockwise by so many right angles."""
    points = (hand[..., 0] + 1j * hand[..., 1]) * 1j**quarters
    return np.stack([points.real, points.imag, hand[..., 2]], axis=-1)


def _normalised(hands: Floats) -> Floats:
    """Return the detected hands of `[frames, 21, 3]`, centred on the wrist and in palm lengths."""
    hands = hands[detected(hands)]
    return np.asarray((hands - hands[:, :1]) / np.maximum(palm_size(hands), 1e-6)[:, None, None])


def _shape_change(hand: Floats) -> float:
    reach = np.linalg.norm(_normalised(hand)[:, TIPS], axis=-1)
    return float(reach.std(axis=0).mean() * len(reach) ** 0.5)


def _upright_share(hand: Floats) -> float:
    points = _normalised(hand)
    side = 1 if handedness(points).sum() >= 0 else -1
    lean = np.degrees(np.arctan2(side * points[:, 9, 0], -points[:, 9, 1]))
    return float(((_UPRIGHT_DEGREES[0] < lean) & (lean < _UPRIGHT_DEGREES[1])).mean())
