"""Tracks the hands through a video file, and resamples them to 30 fps."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

from dactylo.errors import DactyloError, require_file
from dactylo.progress import UpdateProgress, progress
from dactylo.spelling.data.clip import PAUSE_FRAMES
from dactylo.spelling.data.landmarks import FPS, Floats, no_hands
from dactylo.spelling.data.resampling import LiveFrames
from dactylo.spelling.video.landmarker import require_landmarker
from dactylo.spelling.video.tracker import Tracker

if TYPE_CHECKING:
    from dactylo.spelling.video.pictures import Picture


class TrackedVideo:
    """An open video, which can be gone through once. Get one from `open_video`."""

    def __init__(
        self, first: "Picture", rest: Iterable["Picture"], tracker: Tracker, advance: UpdateProgress
    ) -> None:
        self.height, self.width, _ = first.rgb.shape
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
        with Tracker(hand_model) as tracker, progress(path.name) as advance:
            yield TrackedVideo(first, source, tracker, advance)
