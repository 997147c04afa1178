"""Reads frames as they arrive, in memory that does not grow with their number."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from dactylo.spelling.clip import BLANK, FRAMES_A_STEP, LONGEST_WINDOW, PAUSE, Clip
from dactylo.spelling.decode import search
from dactylo.spelling.landmarks import FPS, Floats, detected, no_hands
from dactylo.spelling.manifest import Architecture
from dactylo.spelling.network import Outputs, Spelled
from dactylo.spelling.read.steady import by_side
from dactylo.spelling.results import Character
from dactylo.spelling.timing import timed
from dactylo.spelling.vocabulary import Vocabulary

_CONTEXT = 6 * FPS
"""Frames at each end of a window that are read only for their neighbours' sake."""
_GLIMPSE_STEPS = 4 * FPS // FRAMES_A_STEP
"""A live tail reads so many steps again, with as many before them for their sake."""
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
        self._glimpsed: Outputs | None = None  # of the window, as `tail` last read it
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
            until = (LONGEST_WINDOW - _CONTEXT) // FRAMES_A_STEP
            new = _part(self._outputs(window[:LONGEST_WINDOW]), self._already_read, until)
            self._unsettled, self._glimpsed = [_joined(*self._unsettled, new)], None
            self._settle(self._word_boundary())
            window = window[LONGEST_WINDOW - 2 * _CONTEXT :]
            self._already_read = _CONTEXT // FRAMES_A_STEP
        self._window, self._length = [window], len(window)

    def finish(self) -> list[Character]:
        """The whole phrase, if nothing was taken from it."""
        return single_spaced([*self._characters, *self.tail()])

    def take(self) -> list[Character]:
        """The characters that were settled since the last call."""
        taken, self._characters = self._characters, []
        return taken

    def tail(self, quickly: bool = False) -> list[Character]:
        """The rest, were the phrase to end here.

        `quickly` reads only the last seconds again, and trusts earlier calls for those before.
        """
        window = np.concatenate(self._window)
        self._window, known = [window], self._glimpsed if quickly else None
        steps = len(known.log_probs) - _GLIMPSE_STEPS if known else 0
        if known and steps > _GLIMPSE_STEPS:
            recent = self._outputs(window[(steps - _GLIMPSE_STEPS) * FRAMES_A_STEP :])
            self._glimpsed = _joined(_part(known, 0, steps), _part(recent, _GLIMPSE_STEPS))
        else:
            self._glimpsed = self._outputs(window)
        ended = copy(self)
        ended._characters = []
        ended._unsettled = [_joined(*self._unsettled, _part(self._glimpsed, self._already_read))]
        ended._settle(len(ended._unsettled[0].log_probs))
        return ended._characters

    def _outputs(self, window: Floats) -> Outputs:
        outputs = Outputs(*self._reader.network(window))
        # Whatever the model makes of no hand, it is no text.
        if not detected(Clip.of_columns(window).frames).any():
            outputs.log_probs[:] = -np.inf
            outputs.log_probs[:, self._reader.alphabet.find(" ") + 1] = 0
        return outputs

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
        settled = _part(outputs, 0, steps)
        frames = range(self._start, min(self._start + steps * FRAMES_A_STEP, self._end))
        spikes = search(settled.log_probs, reader.alphabet, reader.words)
        self._characters += timed(spikes, settled, reader.alphabet, frames)
        self._unsettled = [_part(outputs, steps)]
        self._start = frames.stop


def _part(outputs: Outputs, start: int, stop: int | None = None) -> Outputs:
    return Outputs(*(each[start:stop] for each in outputs))


def _joined(*parts: Outputs) -> Outputs:
    return Outputs(*map(np.concatenate, zip(*parts, strict=True)))


class _Dictation:
    """A video's phrase for an encoder-decoder, which needs to know the left hand from the right."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._frames: list[Floats] = []

    def push(self, frame: Floats) -> None:
        self._frames.append(frame)

    def take(self) -> list[Character]:
        if len(self._frames) < LONGEST_WINDOW:
            return []
        taken, self._frames = self.tail(), []
        return taken

    def tail(self, quickly: bool = False) -> list[Character]:
        return self._reader.read(Clip(by_side(np.stack(self._frames)))) if self._frames else []


class Recording:
    """Frames from a video or a camera, cut into phrases wherever no hand is seen for a while."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._phrase: Phrase | _Dictation | None = None
        self._characters: list[Character] = []
        self._phrases: list[str] = []
        self._phrase_text = ""
        self._last: Character | None = None
        self._space: list[Character] = []  # held back until a letter follows it
        self._empty = 0
        self.frames = 0
        self.saw_a_hand = False

    def push(self, frames: Floats) -> None:
        """Add `[frames, 2, 21, 3]`, steadied and at the models' rate."""
        reader = self._reader
        is_ctc = reader.architecture.kind == "ctc"
        for frame in frames:
            seen = detected(frame).any()
            self._empty = 0 if seen else self._empty + 1
            if seen and self._phrase is None:
                self._phrase = Phrase(reader, self.frames) if is_ctc else _Dictation(reader)
                self.saw_a_hand = True
            if self._phrase:
                columns = reader.architecture.columns
                self._phrase.push(Clip(frame[None]).columns(columns) if is_ctc else frame)
                self._settle(self._phrase.take())
            if self._empty == PAUSE:
                self.end_phrase()
            self.frames += 1

    def skip(self, frames: int) -> None:
        """`push` for frames without a hand, at no cost for their number."""
        self.push(no_hands(min(frames, PAUSE)))
        self.frames += max(frames - PAUSE, 0)

    def end_phrase(self) -> None:
        self._settle(self._phrase.tail() if self._phrase else [])
        if self._phrase_text:
            self._phrases.append(self._phrase_text.strip())
        self._phrase, self._phrase_text, self._space = None, "", []

    def finish(self) -> list[Character]:
        """All that has not been taken."""
        self.end_phrase()
        return self.take()[0]

    def take(self) -> tuple[list[Character], list[str]]:
        """The characters that were settled, and the phrases that ended, since the last call."""
        taken = self._characters, self._phrases
        self._characters, self._phrases = [], []
        return taken

    def tail(self) -> list[Character]:
        """About what would be settled, were the phrase to end here."""
        return self._following(self._phrase.tail(quickly=True) if self._phrase else [])

    def _settle(self, characters: list[Character]) -> None:
        if joined := self._following(characters):
            self._characters += joined
            self._phrase_text += text_of(joined)
            self._last, self._space = joined[-1], []
        if self._phrase_text and characters and characters[-1].char == " ":
            self._space = self._space or characters[-1:]

    def _following(self, characters: list[Character]) -> list[Character]:
        """As they follow what is settled, with single spaces between words and phrases."""
        if self._last and self._phrase_text:
            return single_spaced([self._last, *self._space, *characters])[1:]
        own = single_spaced(characters)
        between = [Character(" ", self._last.end, own[0].start, 1.0)] if self._last and own else []
        return between + own


def single_spaced(characters: list[Character]) -> list[Character]:
    """Without spaces at the ends or after another space."""
    kept: list[Character] = []
    for character in characters:
        if character.char != " " or (kept and kept[-1].char != " "):
            kept.append(character)
    return kept[:-1] if kept and kept[-1].char == " " else kept


def text_of(characters: Iterable[Character]) -> str:
    return "".join(character.char for character in characters)
