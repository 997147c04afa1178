"""Live input: frames with their times in, text out."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError
from dactylo.spelling.clip import Resampler
from dactylo.spelling.landmarks import FPS, Floats
from dactylo.spelling.read.arrays import as_hands
from dactylo.spelling.read.steady import Steadier
from dactylo.spelling.reading import PAUSE, Reader, Recording, text_of
from dactylo.spelling.results import Character, LiveText
from dactylo.spelling.video.tracker import Tracker

_LATEST = 1e12
"""Times are in seconds. Beyond this they are in another unit, or have lost their fractions."""


class Timeline:
    """Hands at any rising times in, steadied frames at the models' rate out."""

    def __init__(self) -> None:
        self._steadier, self._resampler = Steadier(), Resampler()
        self._origin = self._last = -math.inf

    def push(self, hands: Floats, seconds: float) -> tuple[int, Floats]:
        """`[0 to 2, 21, 3]` to how many frames a long gap left out, and `[n, 2, 21, 3]`."""
        self.check(seconds)
        skipped, gap = 0, seconds - self._last
        if gap > PAUSE / FPS:  # nothing is known of that time, so nothing is made up for it
            skipped = round(gap * FPS) - 1 if math.isfinite(gap) else 0
            self._origin, self._resampler = seconds, Resampler()
        self._last = seconds
        return skipped, self._resampler.push(self._steadier.place(hands), seconds - self._origin)

    def check(self, seconds: float) -> None:
        if not abs(seconds) < _LATEST:
            raise DactyloError(f"The time {seconds} is not a usable number of seconds.")
        if seconds - self._origin <= self._last - self._origin:
            raise DactyloError(f"Times must rise, and {seconds} came after {self._last}.")


class Stream:
    """Reads fingerspelling as it happens. Get one from `Transcriber.stream`.

    Two seconds without a hand end a phrase, as in a video. Pushing is cheap. `read` runs the model
    on the current phrase, so call it only as often as the text is shown.
    """

    def __init__(self, reader: Reader, hand_model: Path | None = None) -> None:
        self._reader, self._hand_model = reader, hand_model
        self._tracker: Tracker | None = None
        self._closing = ExitStack()
        self._tail: tuple[Character, ...] | None
        self.clear()

    def push(self, landmarks: ArrayLike | None, seconds: float, *, aspect: float = 1.0) -> None:
        """Add one frame in any layout that `transcribe` takes, or None where there is no hand."""
        self._push(as_hands(landmarks, aspect), seconds)

    def push_picture(self, rgb: ArrayLike, seconds: float) -> Floats:
        """Add a camera's picture, `[height, width, 3]` in bytes.

        Gives the hands in it, `[0 to 2, 21, 3]`, with all three axes in picture widths.
        """
        picture = np.ascontiguousarray(rgb)
        if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
            raise DactyloError("A picture is an array of uint8, [height, width, 3], in RGB.")
        self._timeline.check(seconds)
        self._tracker = self._tracker or self._closing.enter_context(Tracker(self._hand_model))
        hands = self._tracker.find(picture, seconds)
        self._push(hands, seconds)
        return hands

    def read(self) -> LiveText:
        """The text so far."""
        recording = self._recording
        if self._tail is None:
            self._tail = tuple(recording.tail())
        characters, phrases = recording.take()
        self._settled += text_of(characters)
        tail = self._tail
        return LiveText(self._settled, text_of(tail), tuple(characters), tail, tuple(phrases))

    def finish(self) -> LiveText:
        """End the current phrase, so that all is settled. More frames may follow."""
        self._recording.end_phrase()
        self._tail = ()
        return self.read()

    def clear(self) -> None:
        """Forget the text and the time."""
        self._timeline, self._recording = Timeline(), Recording(self._reader)
        self._settled = ""
        self._tail = ()

    def close(self) -> None:
        """Free the hand tracker, if pictures were pushed. A `with` block does so too."""
        self._closing.close()
        self._tracker = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _push(self, hands: Floats, seconds: float) -> None:
        skipped, frames = self._timeline.push(hands, seconds)
        if skipped:
            self._recording.skip(skipped)
        self._recording.push(frames)
        if skipped or len(frames):
            self._tail = None
