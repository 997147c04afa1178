"""What reading and scoring give back."""

from dataclasses import dataclass, field

from dactylo.bootstrap import Interval


@dataclass(frozen=True)
class Character:
    """One character, the seconds between which it was shown, and a confidence from 0 to 1.

    An encoder-decoder gives no times.
    """

    char: str
    start: float | None
    end: float | None
    confidence: float


@dataclass(frozen=True)
class Transcript:
    """The text of one clip. `confidence` is its characters' mean, and 0 for no text."""

    source: str | None
    id: int | str | None
    text: str
    confidence: float
    characters: tuple[Character, ...]
    note: str | None = None
    """Why the text is empty, when it is."""


@dataclass(frozen=True)
class LiveText:
    """A stream's text. `settled` only ever grows, and `tail`, which follows it, may change."""

    settled: str
    tail: str
    new_characters: tuple[Character, ...]
    """Those that were settled since the last reading."""
    tail_characters: tuple[Character, ...]
    new_phrases: tuple[str, ...]
    """Those that ended since the last reading."""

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
    """Levenshtein's, between the phrase and the text."""


@dataclass(frozen=True)
class Guess:
    """The figures of giving one `text` for every clip."""

    text: str
    score: float
    exact: float


@dataclass(frozen=True)
class PhraseLength:
    """The phrases of `least` to `most` characters."""

    least: int
    most: int
    clips: int
    score: float


@dataclass(frozen=True)
class Edit:
    """How often a character was read as another. One side is empty if it was added or dropped."""

    true: str
    read: str
    count: int


@dataclass(frozen=True)
class Evaluation:
    """`score` is Kaggle's measure, `1 - cer`: summed edit distances over summed phrase lengths."""

    score: float
    cer: float
    exact: float
    clips: int
    characters: int
    by_signer: dict[str, float]
    predictions: tuple[Prediction, ...]
    intervals: dict[str, Interval] = field(default_factory=dict)
    """For `score`, `cer` and `exact`."""
    baseline: Guess | None = None
    """The best to always guess: nothing, or one of the commonest phrases."""
    signer_clips: dict[str, int] = field(default_factory=dict)
    by_length: tuple[PhraseLength, ...] = ()
    distances: tuple[int, ...] = ()
    """How many clips need no edit, one, two and so on."""
    edits: tuple[Edit, ...] = ()
    worst: tuple[Prediction, ...] = ()
