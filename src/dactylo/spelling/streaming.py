"""`Stream`, which reads fingerspelling from live frames."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError
from dactylo.spelling.data.arrays import as_hands
from dactylo.spelling.data.clip import PAUSE_FRAMES
from dactylo.spelling.data.hand_slots import LiveFrames
from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.decoding.decoder import Decoded, Decoder
from dactylo.spelling.decoding.only_words import NOTHING_FITS
from dactylo.spelling.decoding.phrases import PhraseSegmenter
from dactylo.spelling.results import Alternative, LiveText
from dactylo.spelling.video.landmarker import Landmarker
from dactylo.spelling.video.tracker import Sighting, follow

MAX_PICTURE_SIDE = 4096

_MAX_LONE_HANDS = 4
"""Times are not in seconds if hands that follow a whole pause outnumber other frames by this."""


class Stream:
    """Reads fingerspelling as it happens. Get one from `Transcriber.stream`.

    Two seconds without a hand end a phrase, as in a video. Pushing is cheap. `read` runs the model
    on the current phrase, so call it only as often as the text is shown.
    """

    def __init__(self, decoder: Decoder, hand_model: Path | None = None) -> None:
        self._decoder, self._hand_model = decoder, hand_model
        self._landmarker: Landmarker | None = None
        self._sighting: Sighting
        self._tail: Decoded | None  # None until new frames are decoded
        self.clear()

    def push(self, landmarks: ArrayLike | None, seconds: float, *, aspect: float = 1.0) -> None:
        """Add one frame in any layout that `transcribe` takes, or None where there is no hand."""
        self._push(as_hands(landmarks, aspect), seconds)

    def push_picture(self, rgb: ArrayLike, seconds: float) -> Floats:
        """Add a camera's picture, `[height, width, 3]` in uint8 RGB.

        Returns the hands in it, `[0 to 2, 21, 3]`, with all three axes in picture widths. While the
        hands are still, some pictures are skipped, and the previous hands are returned.
        """
        picture = np.ascontiguousarray(rgb)
        if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
            raise DactyloError("A picture is an array of uint8, [height, width, 3], in RGB.")
        if max(picture.shape) > MAX_PICTURE_SIDE:
            raise DactyloError(f"A picture's sides may have {MAX_PICTURE_SIDE:,} pixels at most.")
        self._frames.check(seconds)
        self._landmarker = self._landmarker or Landmarker(self._hand_model)
        last = self._sighting
        self._sighting = follow(self._landmarker, last, picture.view, seconds)
        if self._sighting is not last:
            self._push(self._sighting.hands, seconds)
        return self._sighting.hands

    def read(self) -> LiveText:
        """Return the text so far."""
        if self._tail is None:
            self._tail = self._segmenter.tail()
        (new, phrases), tail = self._segmenter.pop_settled(), self._tail
        self._settled += new.text
        latest = tail if tail.characters else self._segmenter.last_decoded
        return LiveText(
            self._settled,
            tail.text,
            tuple(new.characters),
            tuple(tail.characters),
            tuple(phrases),
            () if latest.is_rejected else self._last_word_alternatives(latest),
            NOTHING_FITS if latest.is_rejected else None,
            new.words + tail.words,
        )

    def finish(self) -> LiveText:
        """End the current phrase, which settles all the text. More frames may follow."""
        self._segmenter.end_phrase()
        self._tail = Decoded()
        return self.read()

    def clear(self) -> None:
        """Forget the text and the time."""
        self._frames, self._segmenter = LiveFrames(), PhraseSegmenter(self._decoder)
        self._settled, self._sighting = "", Sighting()
        self._lone_hands = self._plausible_frames = 0
        self._last_seconds, self._last_arrival = -math.inf, time.monotonic()
        self._tail = Decoded()

    def close(self) -> None:
        """Free the hand tracker, if pictures were pushed. A `with` block does so too."""
        self._landmarker = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _last_word_alternatives(self, latest: Decoded) -> tuple[Alternative, ...]:
        """List the readings that agree with the best one up to its last word, from there on."""
        ranked = latest.ranked()
        head = ranked[0].text[: 0 if self._decoder.only_words else ranked[0].text.rfind(" ") + 1]
        endings = [
            replace(each, text=each.text.removeprefix(head))
            for each in ranked
            if each.text.startswith(head) and each.text != head
        ]
        return tuple(endings[: self._decoder.alternatives])

    def _check_unit(self, has_hand: bool, seconds: float) -> None:
        """Refuse times in milliseconds, with which every frame would be a phrase of its own."""
        now = time.monotonic()
        elapsed, waited = seconds - self._last_seconds, now - self._last_arrival
        # Frames that really do arrive so seldom have their times in seconds.
        if elapsed <= max(PAUSE_FRAMES / FPS, 2 * waited):
            self._plausible_frames += 1
        elif has_hand:
            self._lone_hands += 1
            if self._lone_hands >= _MAX_LONE_HANDS + self._plausible_frames:
                raise DactyloError(
                    f"Times are in seconds, and these frames are {elapsed:.4g} apart. "
                    "Divide milliseconds by 1,000."
                )
        self._last_seconds, self._last_arrival = seconds, now

    def _push(self, hands: Floats, seconds: float) -> None:
        self._frames.check(seconds)
        self._check_unit(bool(len(hands)), seconds)
        skipped, frames = self._frames.push(hands, seconds)
        if skipped:
            self._segmenter.skip(skipped)
        self._segmenter.push(frames)
        if skipped or len(frames):
            self._tail = None
