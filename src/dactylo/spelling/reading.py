"""Reads frames as they arrive, in memory that does not grow with their number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dactylo.spelling.clip import BLANK, FRAMES_A_STEP, LONGEST_WINDOW, Clip
from dactylo.spelling.decode import search
from dactylo.spelling.landmarks import FPS, Floats, detected
from dactylo.spelling.manifest import Architecture
from dactylo.spelling.network import Outputs, Spelled
from dactylo.spelling.read.steady import by_side
from dactylo.spelling.results import Character
from dactylo.spelling.timing import timed
from dactylo.spelling.vocabulary import Vocabulary

PAUSE = 2 * FPS
"""So many frames without a hand end a phrase in a video."""

_CONTEXT = 6 * FPS
"""Frames at each end of a window that are read only for their neighbours' sake."""
_MOST_UNSETTLED = 2 * LONGEST_WINDOW // FRAMES_A_STEP


@dataclass(frozen=True)
class Reader:
    """A network with what is needed to turn its outputs into characters."""

    network: Callable[[Floats], Sequence[Any]]
    architecture: Architecture
    alphabet: str
    words: Vocabulary | None = None

    def read(self, clip: Clip) -> list[Character]:
        """The characters of one phrase. An encoder-decoder reads it 30 seconds at a time."""
        columns = clip.columns(self.architecture.columns)
        if self.architecture.kind == "ctc":
            phrase = Phrase(self)
            phrase.push(columns)
            return phrase.finish()
        starts = range(0, len(columns), LONGEST_WINDOW)
        windows = (Spelled(*self.network(columns[at : at + LONGEST_WINDOW])) for at in starts)
        return [
            Character(self.alphabet[index], None, None, round(confidence, 4))
            for classes, confidences in windows
            for index, confidence in zip(classes.tolist(), confidences.tolist(), strict=True)
            if index < len(self.alphabet)
        ]


class Phrase:
    """One phrase for a CTC model. Past 30 seconds it is read in overlapping windows."""

    def __init__(self, reader: Reader, start: int = 0) -> None:
        self._reader = reader
        self._window = [np.empty((0, len(reader.architecture.columns)), np.float32)]
        self._length = 0
        self._already_read = 0  # steps at the start of the window
        self._unsettled: list[Outputs] = []
        self._start = self._end = start  # the frames that are not settled
        self._characters: list[Character] = []

    def push(self, columns: Floats) -> None:
        """Add `[frames, columns]`."""
        self._window.append(columns)
        self._length += len(columns)
        self._end += len(columns)
        if self._length <= LONGEST_WINDOW:
            return
        window = np.concatenate(self._window)
        while len(window) > LONGEST_WINDOW:
            self._run(window[:LONGEST_WINDOW], (LONGEST_WINDOW - _CONTEXT) // FRAMES_A_STEP)
            self._settle(self._word_boundary())
            window = window[LONGEST_WINDOW - 2 * _CONTEXT :]
            self._already_read = _CONTEXT // FRAMES_A_STEP
        self._window, self._length = [window], len(window)

    def finish(self) -> list[Character]:
        self._run(np.concatenate(self._window), None)
        self._settle(len(self._unsettled[0].log_probs))
        return single_spaced(self._characters)

    def _run(self, window: Floats, until: int | None) -> None:
        outputs = Outputs(*self._reader.network(window))
        # Whatever the model makes of no hand, it is no text.
        if not detected(Clip.of_columns(window).frames).any():
            outputs.log_probs[:] = -np.inf
            outputs.log_probs[:, self._reader.alphabet.find(" ") + 1] = 0
        new = Outputs(*(part[self._already_read : until] for part in outputs))
        self._unsettled = [Outputs(*map(np.concatenate, zip(*self._unsettled, new, strict=True)))]

    def _word_boundary(self) -> int:
        """How many steps can be decoded without splitting a word or, failing that, a letter."""
        log_probs, shown = self._unsettled[0]
        space = self._reader.alphabet.find(" ") + 1
        spaces = np.flatnonzero(log_probs.argmax(axis=1) == space)
        if space and len(spaces):
            return int(spaces[-1]) + 1
        if len(log_probs) < _MOST_UNSETTLED:
            return 0
        half = len(log_probs) // 2
        return half + int((log_probs[half:, BLANK] + shown[half:, BLANK]).argmax())

    def _settle(self, steps: int) -> None:
        reader, outputs = self._reader, self._unsettled[0]
        settled = Outputs(*(part[:steps] for part in outputs))
        frames = range(self._start, min(self._start + steps * FRAMES_A_STEP, self._end))
        spikes = search(settled.log_probs, reader.alphabet, reader.words)
        self._characters += timed(spikes, settled, reader.alphabet, frames)
        self._unsettled = [Outputs(*(part[steps:] for part in outputs))]
        self._start = frames.stop


class _Dictation:
    """A video's phrase for an encoder-decoder, which needs to know the left hand from the right."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._frames: list[Floats] = []
        self._characters: list[Character] = []

    def push(self, frame: Floats) -> None:
        self._frames.append(frame)
        if len(self._frames) == LONGEST_WINDOW:
            self.finish()

    def finish(self) -> list[Character]:
        if self._frames:
            self._characters += self._reader.read(Clip(by_side(np.stack(self._frames))))
            self._frames = []
        return self._characters


class Recording:
    """Frames from a video, cut into phrases wherever no hand is seen for a while."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._phrase: Phrase | _Dictation | None = None
        self._characters: list[Character] = []
        self._empty = 0
        self.frames = 0
        self.saw_a_hand = False

    def push(self, frames: Floats) -> None:
        reader = self._reader
        is_ctc = reader.architecture.kind == "ctc"
        for frame in frames:
            seen = detected(frame).any()
            self._empty = 0 if seen else self._empty + 1
            if seen and self._phrase is None:
                self._phrase = Phrase(reader, self.frames) if is_ctc else _Dictation(reader)
                self.saw_a_hand = True
            if isinstance(self._phrase, Phrase):
                self._phrase.push(Clip(frame[None]).columns(reader.architecture.columns))
            elif self._phrase:
                self._phrase.push(frame)
            if self._empty == PAUSE:
                self._end_phrase()
            self.frames += 1

    def finish(self) -> list[Character]:
        self._end_phrase()
        return self._characters

    def _end_phrase(self) -> None:
        characters = self._phrase.finish() if self._phrase else []
        if characters and self._characters:
            self._characters.append(
                Character(" ", self._characters[-1].end, characters[0].start, 1.0)
            )
        self._characters += characters
        self._phrase = None


def single_spaced(characters: list[Character]) -> list[Character]:
    """Without spaces at the ends or after another space."""
    kept: list[Character] = []
    for character in characters:
        if character.char != " " or (kept and kept[-1].char != " "):
            kept.append(character)
    return kept[:-1] if kept and kept[-1].char == " " else kept


def text_of(characters: list[Character]) -> str:
    return "".join(character.char for character in characters)
