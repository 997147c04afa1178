"""Finds input that a model would misread with confidence, so that a note can say so."""

import numpy as np

from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, PAUSE_FRAMES
from dactylo.spelling.data.landmarks import Floats, detected
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.orientation import (
    SIDEWAYS_LETTERS,
    hands_in,
    is_upright,
    sure_letters,
    turned,
)

SIDEWAYS = "the hand lies sideways, and too few letters show which way is up. Turn the picture"
TWO_SPELLERS = "two hands spell at once, and only one is read. Crop the picture to one person"

_MAX_LOW_FPS = 8.5
_LOW_SHARE = 0.2
"""A hand that is upright in less of a phrase than this is idle, or lies sideways."""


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
        if not (hands := hands_in(frames)):
            return
        self._judged_frames += len(frames)
        upright = [is_upright(hand).mean() > _LOW_SHARE for hand in hands]
        if not upright[0] and self._spells_sideways(hands[0]):
            self._sideways_frames += len(frames)
        if upright == [True, True]:
            letters = (sure_letters(self._decoder, hand) for hand in hands)
            self._has_two_spellers |= all(len(each) > 1 for each in letters)

    def note(self, fps: float) -> str | None:
        """Say why the text that was read from input at `fps` may be wrong, or return None."""
        self.end_phrase()
        notes = [
            SIDEWAYS if 2 * self._sideways_frames > self._judged_frames else None,
            TWO_SPELLERS if self._has_two_spellers else None,
            low_rate_note(fps) if self._judged_frames else None,
        ]
        return "; ".join(filter(None, notes)) or None

    def _spells_sideways(self, hand: Floats) -> bool:
        """Judge a leaning hand, `[frames, 21, 3]`, that `Orientation` could not turn."""
        if (letters := sure_letters(self._decoder, hand)) - SIDEWAYS_LETTERS:
            return True
        upright = max((turned(hand, n) for n in (1, 2, 3)), key=lambda each: is_upright(each).sum())
        return len(sure_letters(self._decoder, upright)) > len(letters)
