"""The hand tracker, run over a video."""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from dactylo.errors import require_file
from dactylo.progress import progress
from dactylo.spelling.data.landmarks import FPS, POINTS, Floats, no_hands, palm_size
from dactylo.spelling.data.resampling import LiveFrames
from dactylo.spelling.video.landmarker import open_landmarker, require_landmarker

_SEARCH_SECONDS = 0.5
_CALM, _REST_SECONDS = 0.6, 1.5 / FPS
"""Hands that move fewer palm lengths a second are tracked only 15 times a second."""


def track(path: Path, hand_model: Path | None = None) -> Iterator[Floats]:
    """A video's hands, a few frames `[n, 2, 21, 3]` at a time, as models take them."""
    require_file(path)
    require_landmarker("Reading a video")
    from dactylo.spelling.video.pictures import pictures

    with closing(pictures(path)) as source:
        # A broken file is refused before the tracker is fetched and loaded.
        if (first := next(source, None)) is None:
            return
        arrivals = LiveFrames()
        with Tracker(hand_model) as tracker, progress(path.name) as advance:
            for picture in chain([first], source):
                if tracker.wants(picture.seconds):
                    hands = tracker.find(picture.rgb, picture.seconds)
                    skipped, frames = arrivals.push(hands, picture.seconds)
                    yield from (no_hands(1) for _ in range(skipped))
                    yield frames
                advance(picture.share, "")


class Tracker:
    """Follows up to two hands, as the first may be idle.

    A landmarker searches the whole picture whenever it follows fewer hands than it may, and that
    costs twice what following one does. So a lone hand is followed by one that may have no more,
    and the search for a second is made only now and then.
    """

    def __init__(self, hand_model: Path | None = None) -> None:
        self._both, self._one = (open_landmarker(hand_model, hands) for hands in (2, 1))
        self.hands: Floats = np.empty((0, POINTS, 3), np.float32)
        """`[0 to 2, 21, 3]`, in picture widths."""
        self._searched, self._found, self._rest = -math.inf, -math.inf, 0.0

    def wants(self, seconds: float) -> bool:
        """Whether a picture is worth tracking. While nothing moves fast, half are not."""
        return not self._found < seconds < self._found + self._rest

    def find(self, rgb: np.ndarray, seconds: float) -> Floats:
        """The hands in the next picture, which are also kept as `hands`."""
        hands = self.hands[:0]
        if len(self.hands) == 1 and 0 <= seconds - self._searched < _SEARCH_SECONDS:
            hands = self._one.find(rgb)
        if not len(hands):
            hands, self._searched = self._both.find(rgb), seconds
        calm = len(hands) == len(self.hands) and all(
            np.abs(hand - self.hands)[..., :2].mean(axis=(1, 2)).min()
            < _CALM * palm_size(hand) * (seconds - self._found)
            for hand in hands
        )
        self.hands, self._found, self._rest = hands, seconds, _REST_SECONDS * calm
        return hands

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._both.close()
        self._one.close()
