"""Tracking up to two hands from picture to picture, live or through a video file."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from dactylo.errors import DactyloError, require_file
from dactylo.progress import UpdateProgress, progress
from dactylo.spelling.data.clip import PAUSE_FRAMES
from dactylo.spelling.data.hand_slots import LiveFrames
from dactylo.spelling.data.landmarks import FPS, POINTS, Floats, no_hands, palm_size
from dactylo.spelling.video.landmarker import open_landmarker, require_landmarker

if TYPE_CHECKING:
    from dactylo.spelling.video.pictures import Picture

_SEARCH_INTERVAL_SECONDS = 0.5
"""While one hand is followed, the time between searches for a second."""
_STILL_SPEED = 0.6
"""Hands that move less than this many palm lengths per second count as still."""
_SKIP_SECONDS = 1.5 / FPS
"""Pictures are skipped for this long after still hands, which tracks them 15 times a second."""


class Tracker:
    """Follows up to two hands, because the first that it finds may not be the one that spells.

    A landmarker searches the whole picture whenever it has room for another hand, which costs twice
    as much as following one. So a single hand is followed by a one-hand landmarker, and the
    two-hand landmarker searches for a second only now and then.
    """

    def __init__(self, hand_model: Path | None = None) -> None:
        self._two_hands, self._one_hand = (open_landmarker(hand_model, hands) for hands in (2, 1))
        self.hands: Floats = np.empty((0, POINTS, 3), np.float32)
        """`[0 to 2, 21, 3]`, in picture widths."""
        self._last_search, self._last_tracked, self._skip_seconds = -math.inf, -math.inf, 0.0

    def wants(self, seconds: float) -> bool:
        """Return whether to track a picture. Half are skipped while the hands are still."""
        return not self._last_tracked < seconds < self._last_tracked + self._skip_seconds

    def find(self, rgb: np.ndarray, seconds: float) -> Floats:
        """Return the hands in the next picture, and keep them as `hands`."""
        hands = self.hands[:0]
        if len(self.hands) == 1 and 0 <= seconds - self._last_search < _SEARCH_INTERVAL_SECONDS:
            hands = self._one_hand.find(rgb)
        if not len(hands):
            hands, self._last_search = self._two_hands.find(rgb), seconds
        is_still = len(hands) == len(self.hands) and all(
            np.abs(hand - self.hands)[..., :2].mean(axis=(1, 2)).min()
            < _STILL_SPEED * palm_size(hand) * (seconds - self._last_tracked)
            for hand in hands
        )
        self.hands, self._last_tracked = hands, seconds
        self._skip_seconds = _SKIP_SECONDS if is_still else 0.0
        return hands

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._two_hands.close()
        self._one_hand.close()


class TrackedVideo:
    """An open video, which can be gone through once. Get one from `open_video`."""

    def __init__(
        self, first: "Picture", rest: Iterable["Picture"], tracker: Tracker, advance: UpdateProgress
    ) -> None:
        self.height, self.width, _ = first.rgb.shape
        self.aspect = self.width / self.height
        self.first_frame = round(first.seconds * FPS)
        """The number of frames before the first picture, in which a player has only sound."""
        self._pictures, self._tracker, self._advance = chain([first], rest), tracker, advance
        self._intervals_with_hand, self._seconds_with_hand = 0, 0.0

    @property
    def fps(self) -> float:
        """The rate of the pictures so far, while a hand was in view."""
        seconds = self._seconds_with_hand
        return self._intervals_with_hand / seconds if seconds else FPS

    def pictures(self) -> Iterator[tuple["Picture", Floats, bool]]:
        """Yield each picture, its hands `[0 to 2, 21, 3]`, and whether they were tracked anew."""
        tracker, last = self._tracker, None
        for picture in self._pictures:
            if last and len(tracker.hands) and picture.seconds - last.seconds < PAUSE_FRAMES / FPS:
                self._intervals_with_hand += 1
                self._seconds_with_hand += picture.seconds - last.seconds
            if is_tracked := tracker.wants(picture.seconds):
                tracker.find(picture.rgb, picture.seconds)
            yield picture, tracker.hands, is_tracked
            self._advance(picture.share, "")
            last = picture

    def recordings(self) -> Iterator[Iterator[Floats]]:
        """Yield the frames of each recording that the file joins, a few `[n, 2, 21, 3]` at a time.

        They are at 30 fps from the first picture on, with each hand in a stable slot.
        """
        live = LiveFrames()

        def frames_of(recording: Iterable[tuple["Picture", Floats, bool]]) -> Iterator[Floats]:
            for picture, hands, is_tracked in recording:
                if is_tracked:
                    skipped, frames = live.push(hands, picture.seconds)
                    yield from (no_hands(1) for _ in range(skipped))
                    yield frames

        return (frames_of(each) for _, each in groupby(self.pictures(), lambda p: p[0].recording))

    def frames(self) -> Iterator[Floats]:
        """Yield the frames of all recordings as one clip, with a pause between any two."""
        for number, recording in enumerate(self.recordings()):
            yield no_hands(PAUSE_FRAMES if number else 0)
            yield from recording


@contextmanager
def open_video(path: Path, hand_model: Path | None = None) -> Iterator[TrackedVideo]:
    """Open a video and the hand tracker. A broken file is refused before the tracker is loaded."""
    require_file(path)
    require_landmarker("Reading a video")
    from dactylo.spelling.video.pictures import pictures

    with closing(pictures(path)) as source:
        if (first := next(source, None)) is None:
            raise DactyloError(f"{path} has no picture that can be read.")
        # A lone picture is held for a second, as a photo is.
        held = (replace(first, seconds=first.seconds + frame / FPS) for frame in range(1, FPS))
        rest = chain([second], source) if (second := next(source, None)) else held
        with Tracker(hand_model) as tracker, progress(path.name) as advance:
            yield TrackedVideo(first, rest, tracker, advance)
