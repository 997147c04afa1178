"""Tracks videos and photos on every core: files side by side, and stretches of one video too.

Each stretch begins at a key frame, knowing nothing of the hands. The stretch before it goes on past
that frame until both have the same sighting, which mostly takes a few pictures. So the landmarks
are exactly those of one pass, however many cores there are.
"""

import atexit
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Lock, Semaphore, Thread
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from dactylo.errors import DactyloError
from dactylo.progress import UpdateProgress, progress, raise_if_cancelled
from dactylo.runtime import available_cores
from dactylo.spelling.data.clip import PAUSE_FRAMES
from dactylo.spelling.data.hand_slots import LiveFrames
from dactylo.spelling.data.landmarks import FPS, Floats, no_hands
from dactylo.spelling.video.landmarker import Landmarker, require_landmarker
from dactylo.spelling.video.photos import hand_in_photo
from dactylo.spelling.video.tracker import Sighting, follow

if TYPE_CHECKING:
    from dactylo.spelling.video.pictures import Video

_MAX_THREADS = 16
"""Each has its own models and decoder, and more would only wait for Python's lock."""
_STRETCHES_PER_THREAD = 4
_STRETCH_SECONDS = (2.5, 30)
_MAX_PICTURES_AHEAD = 600 * FPS
"""A thread leaves the rest of a longer stretch to the reader, so that memory stays flat."""
_POLL_SECONDS = 0.1


@dataclass(frozen=True, eq=False)
class Footage:
    """A video, a photo, or a folder of frames that were taken at `fps`."""

    path: Path
    fps: float = FPS


class _Step(NamedTuple):
    """What is kept of a picture."""

    seconds: float
    share: float
    recording: int
    sighting: Sighting
    shape: tuple[int, ...]
    is_photo: bool


class TrackedVideo:
    """The hands in a video or a photo, which can be gone through once."""

    def __init__(self, first: _Step, rest: Iterable[_Step], advance: UpdateProgress) -> None:
        (self.height, self.width, _), self.is_photo = first.shape, first.is_photo
        self.aspect = self.width / self.height
        self.first_frame = round(first.seconds * FPS)
        """The number of frames before the first picture, in which a player has only sound."""
        self._steps, self._advance = chain([first], rest), advance
        self._intervals_with_hand, self._seconds_with_hand = 0, 0.0

    @property
    def fps(self) -> float:
        """The rate of the pictures so far, while a hand was in view."""
        seconds = self._seconds_with_hand
        return self._intervals_with_hand / seconds if seconds else FPS

    def recordings(self) -> Iterator[Iterator[Floats]]:
        """Yield the frames of each recording that the file joins, a few `[n, 2, 21, 3]` at a time.

        They are at 30 fps from the first picture on, with each hand in a stable slot.
        """
        live = LiveFrames()

        def frames_of(recording: Iterable[_Step]) -> Iterator[Floats]:
            for step in recording:
                if step.sighting.seconds == step.seconds:  # it was not skipped
                    skipped, frames = live.push(step.sighting.hands, step.seconds)
                    yield from (no_hands(1) for _ in range(skipped))
                    yield frames

        return (frames_of(each) for _, each in groupby(self._timed(), lambda s: s.recording))

    def frames(self) -> Iterator[Floats]:
        """Yield the frames of all recordings as one clip, with a pause between any two."""
        for number, recording in enumerate(self.recordings()):
            yield no_hands(PAUSE_FRAMES if number else 0)
            yield from recording

    def all_frames(self) -> Floats:
        """Return the whole of `frames`, as `[frames, 2, 21, 3]`."""
        return np.concatenate(list(self.frames()))

    def _timed(self) -> Iterator[_Step]:
        last = None
        for step in self._steps:
            had_hand = last and len(last.sighting.hands)
            if last and had_hand and step.seconds - last.seconds < PAUSE_FRAMES / FPS:
                self._intervals_with_hand += 1
                self._seconds_with_hand += step.seconds - last.seconds
            yield (last := step)
            self._advance(step.share, "")


class _Stretch:
    """The steps from some picture to a video's end. A thread takes those up to `end` early."""

    def __init__(
        self, footage: Footage, steps: Generator[_Step, None, None], end: float, cores: Semaphore
    ) -> None:
        self.footage, self._steps, self._end, self._cores = footage, steps, end, cores
        self._ready, self._cancelled, self._busy = SimpleQueue[_Step | None](), Event(), Lock()
        self._error: Exception | None = None
        self._thread = Thread(target=self._work, daemon=True)
        self.early = iter(self._next_ready, None)
        """The steps that the thread takes, as they come."""

    def start(self) -> None:
        if not self._thread.ident:
            self._thread.start()

    def steps(self) -> Iterator[_Step]:
        """Yield what is left of `early`, and then track on in the caller's thread."""
        yield from self.early
        if self._error:
            raise self._error
        yield from self._steps

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        """Wait for the picture in hand, and free the decoder. Call `cancel` first."""
        with self._busy:
            self._steps.close()

    def _work(self) -> None:
        try:
            with self._cores, self._busy:
                for _ in range(_MAX_PICTURES_AHEAD):
                    if self._cancelled.is_set() or not (step := next(self._steps, None)):
                        break
                    self._ready.put(step)
                    if step.seconds >= self._end:
                        break
        except Exception as error:
            self._error = error
        finally:
            self._ready.put(None)

    def _next_ready(self) -> _Step | None:
        while True:
            try:  # on Windows, Ctrl-C does not end a wait that has no timeout
                return self._ready.get(timeout=_POLL_SECONDS)
            except Empty:
                raise_if_cancelled()


class Tracking:
    """Tracks files a little ahead of their reader, until its `with` block ends."""

    def __init__(self, files: Iterable[Footage], hand_model: Path | None = None) -> None:
        self._files, self._hand_model = iter(files), hand_model
        self._threads = min(available_cores(), _MAX_THREADS)
        self._cores, self._stretches = Semaphore(self._threads), deque[_Stretch]()

    @contextmanager
    def next(self) -> Iterator[TrackedVideo]:
        """Give the next file, or raise its error. The files after it can be read either way."""
        self._look_ahead()
        footage = self._stretches[0].footage
        try:
            steps = self._joined()
            if not (first := next(steps, None)):
                raise DactyloError(f"{footage.path} has no picture that can be read.")
            with progress(footage.path.name, is_shown=not first.is_photo) as advance:
                yield TrackedVideo(first, steps, advance)
        finally:
            self._drop([each for each in self._stretches if each.footage is footage])

    def __enter__(self) -> Self:
        # A program may end while a generator is in this block, and native code must end first.
        atexit.register(self.close)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._drop(list(self._stretches))
        atexit.unregister(self.close)

    def _joined(self) -> Iterator[_Step]:
        """Yield the first file's steps, going over to each stretch once it agrees with the last."""
        stretches, reached = self._stretches, -math.inf
        steps = stretches[0].steps()
        while len(stretches) > 1 and stretches[1].footage is stretches[0].footage:
            spent = stretches[1]  # unless it comes to agree
            for theirs in stretches[1].early:
                while reached < theirs.seconds:
                    if not (step := next(steps, None)):
                        return
                    yield (ours := step)
                    reached = ours.seconds
                if _agree(ours, theirs):
                    spent, steps = stretches[0], stretches[1].steps()
                    break
            self._drop([spent])
            self._look_ahead()
        yield from steps

    def _look_ahead(self) -> None:
        ahead = 2 * self._threads
        while len(self._stretches) < ahead and (footage := next(self._files, None)):
            self._stretches += [
                _Stretch(footage, steps, end, self._cores) for steps, end in self._split(footage)
            ]
        for stretch in islice(self._stretches, ahead):
            stretch.start()

    def _drop(self, stretches: list[_Stretch]) -> None:
        for stretch in stretches:
            stretch.cancel()
        for stretch in stretches:
            stretch.close()
            self._stretches.remove(stretch)

    def _split(self, footage: Footage) -> list[tuple[Generator[_Step, None, None], float]]:
        """Return the steps of each stretch of a file, which are lazy, and the time of its end."""
        try:
            require_landmarker("Reading a video or a photo")
            from dactylo.spelling.video.pictures import open_video

            video = open_video(footage.path, footage.fps)  # before any weights are fetched
        except (DactyloError, OSError) as error:
            return [(_raising(error), math.inf)]
        if isinstance(landmarker := self._landmarker, Exception):
            return [(_raising(landmarker), math.inf)]
        bounds = pairwise([*_starts(video, self._threads), math.inf])
        return [(_track(landmarker, video, start), end) for start, end in bounds]

    @cached_property
    def _landmarker(self) -> Landmarker | Exception:
        """An error is kept too, so that each file does not try a download again."""
        try:
            return Landmarker(self._hand_model)
        except (DactyloError, OSError) as error:
            return error


@contextmanager
def track_one(footage: Footage, hand_model: Path | None = None) -> Iterator[TrackedVideo]:
    with Tracking([footage], hand_model) as tracking, tracking.next() as video:
        yield video


def _starts(video: "Video", threads: int) -> list[float]:
    """Choose where the stretches begin. They shrink, so that all threads finish together."""
    (least, most), starts = _STRETCH_SECONDS, [0.0]
    for seconds in video.key_frames if threads > 1 else ():
        left = video.seconds - seconds
        length = min(max(left / (_STRETCHES_PER_THREAD * threads), least), most)
        if seconds - starts[-1] >= length and left >= least / 2:
            starts.append(seconds)
    return starts


def _track(landmarker: Landmarker, video: "Video", start: float) -> Generator[_Step, None, None]:
    sighting, shape = Sighting(), None
    with closing(video.pictures(start)) as pictures:
        for picture in pictures:
            if not video.is_photo:
                sighting = follow(landmarker, sighting, picture.rgb, picture.seconds)
            else:
                hands = sighting.hands if shape else hand_in_photo(landmarker, picture.rgb())
                sighting = Sighting(hands, picture.seconds)
            shape = shape or picture.rgb().shape
            yield _Step(
                picture.seconds, picture.share, picture.recording, sighting, shape, video.is_photo
            )


def _raising(error: Exception) -> Generator[_Step, None, None]:
    yield from ()
    raise error


def _agree(ours: _Step, theirs: _Step) -> bool:
    is_same_picture = (ours.seconds, ours.recording) == (theirs.seconds, theirs.recording)
    return is_same_picture and ours.sighting.equals(theirs.sighting)
