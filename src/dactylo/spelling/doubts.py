"""Finds input that a model would misread with confidence, so that a note can say so."""

import numpy as np

from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, PAUSE_FRAMES, Clip
from dactylo.spelling.data.landmarks import FPS, TIPS, Floats, detected, handedness, palm_size
from dactylo.spelling.decoding.decoder import Decoder

SIDEWAYS = "the hand lies sideways or upside down. If the picture is turned, turn it upright"
TWO_SPELLERS = "two hands spell at once, and only one is read. Crop the picture to one person"

_MAX_LOW_FPS = 8.5
_UPRIGHT_DEGREES = (-35, 50)
"""How far a spelling hand leans. It leans further towards the body's midline, which is positive."""
_MIN_UPRIGHT_SHARE = 0.2
_SIDEWAYS_LETTERS = set("ghpq ")
_MAX_SIDEWAYS_WORD = 3
"""A text this short may well have only letters that are spelled sideways."""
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


class Doubts:
    """Watches the frames of one clip or video, a phrase or a window at a time."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._window: list[Floats] = []
        self._frames_without_hand = self._frames_with_hand = self._upright_frames = 0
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
        hands = [_normalised(frames[:, slot]) for slot in slots]
        speller = max(hands, key=_shape_change)
        self._frames_with_hand += len(speller)
        self._upright_frames += int(_is_upright(speller).sum())
        if len(hands) == 2 and all(_is_upright(h).mean() > _MIN_UPRIGHT_SHARE for h in hands):
            self._has_two_spellers |= all(self._spells(frames, slot) for slot in slots)

    def note(self, text: str, fps: float) -> str | None:
        """Say why the text that was read from input at `fps` may be wrong, or return None."""
        self.end_phrase()
        is_sideways = self._upright_frames < _MIN_UPRIGHT_SHARE * self._frames_with_hand
        is_meant = 0 < len(text) <= _MAX_SIDEWAYS_WORD and set(text) <= _SIDEWAYS_LETTERS
        notes = [
            SIDEWAYS if is_sideways and not is_meant else None,
            TWO_SPELLERS if self._has_two_spellers else None,
            low_rate_note(fps) if self._frames_with_hand else None,
        ]
        return "; ".join(filter(None, notes)) or None

    def _spells(self, frames: Floats, slot: int) -> bool:
        alone = frames.copy()
        alone[:, 1 - slot] = np.nan
        characters = self._decoder.read(Clip(alone)).characters
        return len({each.char for each in characters if each.confidence > _SURE} - {" "}) > 1


def _normalised(hands: Floats) -> Floats:
    """Return the detected hands of `[frames, 21, 3]`, centred on the wrist and in palm lengths."""
    hands = hands[detected(hands)]
    return np.asarray((hands - hands[:, :1]) / np.maximum(palm_size(hands), 1e-6)[:, None, None])


def _shape_change(hands: Floats) -> float:
    return float(np.linalg.norm(hands[:, TIPS], axis=-1).std(axis=0).mean() * len(hands) ** 0.5)


def _is_upright(hands: Floats) -> np.ndarray:
    side = 1 if handedness(hands).sum() >= 0 else -1
    lean = np.degrees(np.arctan2(side * hands[:, 9, 0], -hands[:, 9, 1]))
    return np.asarray((_UPRIGHT_DEGREES[0] < lean) & (lean < _UPRIGHT_DEGREES[1]))
