"""Turns one clip of landmarks, one video or one photo into a transcript."""

from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dactylo.errors import logger
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.file_kinds import is_photo
from dactylo.spelling.data.hand_slots import assign_slots, order_left_right
from dactylo.spelling.data.landmarks import FPS, POINTS, detected
from dactylo.spelling.data.parquet import ClipId
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.decoding.hypotheses import Decoded
from dactylo.spelling.decoding.only_words import NOTHING_FITS
from dactylo.spelling.decoding.phrases import PhraseSegmenter
from dactylo.spelling.doubts import Doubts
from dactylo.spelling.results import Transcript
from dactylo.spelling.video.photos import PhotoReader
from dactylo.spelling.video.tracked_video import open_video

_NO_HAND = "no hand was found"
_NO_LETTER = "no letter was read"


class Source(NamedTuple):
    """A clip of raw landmarks with its `fps` and `aspect`, or else a video or photo to track."""

    path: Path | None
    id: ClipId = None
    clip: Clip | None = None
    fps: float = FPS
    aspect: float = 1.0


class _Reading(NamedTuple):
    decoded: Decoded
    why_empty: str
    """What to note if there is no text."""
    doubt: str | None


class Reader:
    """Reads sources with one decoder. Use it in a `with` block, which frees the hand tracker."""

    def __init__(self, decoder: Decoder, hand_model: Path | None) -> None:
        self._decoder, self._hand_model = decoder, hand_model
        self._photos = PhotoReader(hand_model)

    def read(self, source: Source) -> Transcript:
        """Transcribe a source. If its text is empty or in doubt, note why and log a warning."""
        if source.clip:
            decoded, why_empty, doubt = self._read_landmarks(self.load(source), source.fps)
        elif source.path and not is_photo(source.path):
            decoded, why_empty, doubt = self._read_video(source.path)
        else:
            decoded, why_empty, doubt = self._read_photo(self.load(source))

        path = None if source.path is None else str(source.path)
        name = (path or "The clip") + ("" if source.id is None else f", clip {source.id}")
        best, *_ = ranked = decoded.ranked()
        alternatives = tuple([each for each in ranked if each.text][: self._decoder.alternatives])
        if doubt:
            logger.warning(f"{name}: {doubt}.")
        if characters := tuple(decoded.characters):
            return Transcript(
                path, source.id, decoded.text, best.confidence, characters, doubt, alternatives
            )
        note = NOTHING_FITS if self._decoder.only_words and decoded.is_rejected else why_empty
        logger.warning(f"{name}: {note}, so the text is empty.")
        return Transcript(path, source.id, "", 0.0, (), note, alternatives)

    def load(self, source: Source) -> Clip:
        """Return a preprocessed clip. Of a video, that is its first window and one frame more."""
        stable_slots = self._decoder.architecture.stable_slots
        if source.clip:
            return preprocess(source.clip, source.fps, source.aspect, stable_slots)
        assert source.path
        if is_photo(source.path):
            hands = self._photos.read(source.path).held().frames
        else:
            with open_video(source.path, self._hand_model) as video:
                frames = islice(chain.from_iterable(video.frames()), MAX_WINDOW_FRAMES + 1)
                hands = np.array(list(frames)).reshape(-1, 2, POINTS, 3)
        return Clip(hands if stable_slots else order_left_right(hands))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._photos.close()

    def _read_landmarks(self, clip: Clip, fps: float) -> _Reading:
        decoded, doubts = self._decoder.read(clip), Doubts(self._decoder)
        stable_slots = self._decoder.architecture.stable_slots
        frames = clip.frames if stable_slots else assign_slots(clip.frames)
        for start in range(0, len(frames), MAX_WINDOW_FRAMES):
            doubts.add_phrase(frames[start : start + MAX_WINDOW_FRAMES])
        why_empty = (
            _NO_LETTER if detected(frames).any() else _NO_HAND if len(frames) else "no frames"
        )
        return _Reading(decoded, why_empty, doubts.note(fps))

    def _read_video(self, path: Path) -> _Reading:
        segmenter, doubts = PhraseSegmenter(self._decoder), Doubts(self._decoder)
        with open_video(path, self._hand_model) as video:
            segmenter.skip(video.first_frame)
            for recording in video.recordings():
                for frames in recording:
                    segmenter.push(frames)
                    doubts.push(frames)
                segmenter.end_phrase()
                doubts.end_phrase()
        decoded = segmenter.finish()
        why_empty = _NO_LETTER if segmenter.saw_a_hand else _NO_HAND
        return _Reading(decoded, why_empty, doubts.note(video.fps))

    def _read_photo(self, held: Clip) -> _Reading:
        if not detected(held.frames).any():
            return _Reading(Decoded(), _NO_HAND, None)
        return _Reading(self._decoder.read_letter(held), _NO_LETTER, None)
