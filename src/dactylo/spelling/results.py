"""The results of transcribing and of evaluating."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from dactylo.bootstrap import Interval
from dactylo.display import Displayable, options_note
from dactylo.spelling.data.landmarks import Floats


@dataclass(frozen=True)
class Character:
    """One character, the seconds between which it was shown, and a confidence from 0 to 1.

    The times are None for an encoder-decoder.
    """

    char: str
    start: float | None
    end: float | None
    confidence: float


@dataclass(frozen=True)
class Word:
    """One word, from its first character's start to its last one's end.

    `confidence` is its characters' mean, times the share of the likely readings that have the word.
    """

    text: str
    start: float | None
    end: float | None
    confidence: float
    readings: tuple[str, ...] = ()
    """If alternatives were asked for: what the word may have been, starting with `text`."""


def words_of(
    characters: Iterable[Character], readings: Sequence[tuple[str, float]] = ()
) -> tuple[Word, ...]:
    """Group characters into words. `readings` are whole texts with their log-probabilities."""
    best, shares = max((score for _, score in readings), default=0), Counter[str]()
    weights = [math.exp(score - best) if score < best else 1 for _, score in readings]
    for (reading, _), weight in zip(readings, weights, strict=True):
        shares.update(dict.fromkeys(reading.split(), weight / sum(weights)))
    words = []
    for letters in split_at_spaces(characters):
        text = "".join(each.char for each in letters)
        confidence = fmean(each.confidence for each in letters) * shares.get(text, 1)
        words.append(Word(text, letters[0].start, letters[-1].end, round(confidence, 4)))
    return tuple(words)


def split_at_spaces(characters: Iterable[Character]) -> list[list[Character]]:
    """Return the characters of each word."""
    runs = groupby(characters, lambda each: each.char == " ")
    return [list(run) for is_space, run in runs if not is_space]


@dataclass(frozen=True)
class Alternative:
    """One way to read the input, and the probability that it is the right one."""

    text: str
    confidence: float


class Sketch(NamedTuple):
    """What is needed to draw a clip."""

    hands: Floats
    """`[frames, 2, 21, 3]` at 30 fps from time 0, in the widths of the picture as it is shown."""
    fps: float
    """The rate of a folder of frames, which states none."""


@dataclass(frozen=True)
class Transcript(Displayable):
    """The text of one clip. `confidence` is the probability of the whole text, or 0 without any."""

    source: str | None
    id: int | str | None
    text: str
    confidence: float
    characters: tuple[Character, ...]
    note: str | None = None
    """Why the text is empty or may be wrong, if there is a known reason."""
    alternatives: tuple[Alternative, ...] = ()
    """If any were asked for: the likeliest texts that are not empty, starting with `text`."""
    words: tuple[Word, ...] = ()
    """The words of `characters`."""
    _sketch: ClassVar[Sketch | None] = None  # not a field, so never compared or serialised

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", self.words or words_of(self.characters))
        super().__post_init__()


def sketch_of(transcript: Transcript) -> Sketch | None:
    """Return the hands that a transcript has kept, if any."""
    return transcript._sketch


def attach_sketch(transcript: Transcript, sketch: Sketch) -> None:
    object.__setattr__(transcript, "_sketch", sketch)


def transcript_as_dict(transcript: Transcript, with_alternatives: bool) -> dict[str, Any]:
    """Convert a transcript to the object that `transcribe --json` and the server return."""
    fields = asdict(transcript)
    if not with_alternatives:
        del fields["alternatives"]
        for word in fields["words"]:
            del word["readings"]
    return fields


@dataclass(frozen=True)
class LiveText:
    """A stream's text. `settled` only ever grows, and `tail`, which follows it, may change."""

    settled: str
    tail: str
    new_characters: tuple[Character, ...]
    """The characters that settled since the last `read`."""
    tail_characters: tuple[Character, ...]
    new_phrases: tuple[str, ...]
    """The phrases that ended since the last `read`."""
    alternatives: tuple[Alternative, ...] = ()
    """If any were asked for: the readings of the last word, starting with the one in `text`."""
    note: str | None = None
    """With `only_words`: says so if the last phrase gave no text because no entry fitted."""
    words: tuple[Word, ...] = ()
    """The words of `new_characters`, and then of `tail_characters`. Those of the tail get their
    `readings` once the hand is lowered, so that no frame of spelling waits for them."""

    @property
    def text(self) -> str:
        return self.settled + self.tail


@dataclass(frozen=True)
class Prediction:
    """One scored clip."""

    id: int | str | None
    signer: str | None
    phrase: str
    text: str
    distance: int
    """The Levenshtein distance between the true `phrase` and the predicted `text`."""
    path: str | None = None
    """Its file, as the data set names it. A synthetic clip has none."""
    row: int | None = None
    """Its number in the data set's table, from 1, without the header and empty rows."""


@dataclass(frozen=True)
class Guess:
    """The metrics of a baseline that predicts the same `text` for every clip."""

    text: str
    score: float
    exact: float


@dataclass(frozen=True)
class PhraseLength:
    """The score on the clips whose phrases have `least` to `most` characters."""

    least: int
    most: int
    clips: int
    score: float


@dataclass(frozen=True)
class Edit:
    """How often a character was read as another. One side is empty if inserted or deleted."""

    true: str
    read: str
    count: int


@dataclass(frozen=True)
class Evaluation(Displayable):
    """A model's metrics on labelled clips.

    `cer` is the character error rate: the summed edit distances over the summed phrase lengths.
    `score` is Kaggle's metric, `1 - cer`, and `exact` is the share of clips without an error.
    """

    score: float
    cer: float
    exact: float
    clips: int
    characters: int
    by_signer: dict[str, float]
    predictions: tuple[Prediction, ...]
    intervals: dict[str, Interval] = field(default_factory=dict)
    """Bootstrap confidence intervals for `score`, `cer` and `exact`."""
    baseline: Guess | None = None
    """The best constant prediction: the empty text, or one of the commonest phrases."""
    signer_clips: dict[str, int] = field(default_factory=dict)
    by_length: tuple[PhraseLength, ...] = ()
    distances: tuple[int, ...] = ()
    """The number of clips at an edit distance of 0, 1, 2 and so on."""
    edits: tuple[Edit, ...] = ()
    worst: tuple[Prediction, ...] = ()
    by_character: dict[str, float] = field(default_factory=dict)
    """For each character but the space, the share of its occurrences that were read right."""
    options: dict[str, Any] = field(default_factory=dict)
    """The options that it was made with, where they are not the defaults. `words` is a name."""

    @property
    def notes(self) -> list[str]:
        """What a reader must know beside the scores."""
        notes = options_note(self.options)
        if "words" in self.options:
            notes.append("Phrases that are not in the word list may score far lower.")
        return notes
