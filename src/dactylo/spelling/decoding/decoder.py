"""`Decoder`, the interface between a family's network and all that reads, and what it returns."""

import heapq
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.hand_slots import order_left_right
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.language import LanguagePrior
from dactylo.spelling.decoding.vocabulary import Vocabulary
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.results import Alternative, Character, Word, words_of

MAX_ALTERNATIVES = 20


class Hypothesis(NamedTuple):
    text: str
    """As decoded, with any spaces at its ends."""
    log_probability: float


@dataclass(frozen=True)
class Decoded:
    """A stretch of decoded input. The default is the empty text, with certainty."""

    characters: Sequence[Character] = ()
    hypotheses: Sequence[Hypothesis] = (Hypothesis("", 0.0),)
    """The likeliest texts, starting with that of `characters`."""
    readings: Mapping[float | None, tuple[str, ...]] = field(default_factory=dict)
    """`Word.readings`, by the time at which each word starts."""

    @property
    def text(self) -> str:
        return text_of(self.characters)

    @property
    def words(self) -> tuple[Word, ...]:
        words = words_of(self.characters, self.hypotheses)
        return tuple(replace(each, readings=self.readings.get(each.start, ())) for each in words)

    @property
    def is_rejected(self) -> bool:
        """Whether the text is empty although other texts were found, as when no entry fits."""
        return not self.text.strip() and any(text.strip() for text, _ in self.hypotheses)

    def followed_by(self, other: "Decoded") -> "Decoded":
        """Join two stretches, which are taken to be independent."""
        pairs = heapq.nlargest(
            max(len(self.hypotheses), len(other.hypotheses)),
            product(self.hypotheses, other.hypotheses),
            key=lambda pair: pair[0].log_probability + pair[1].log_probability,
        )
        joined = [
            Hypothesis(a.text + b.text, a.log_probability + b.log_probability) for a, b in pairs
        ]
        readings = {**self.readings, **other.readings}
        return Decoded([*self.characters, *other.characters], joined, readings)

    def ranked(self) -> list[Alternative]:
        """List the distinct texts with their probabilities, the decoded one first."""
        totals: dict[str, float] = defaultdict(float)
        for text, log_probability in self.hypotheses:
            totals[" ".join(text.split())] += math.exp(log_probability)
        (best, confidence), *others = totals.items()
        # Texts that differ only in spaces are summed here, after the search has chosen.
        others = [(text, min(total, confidence)) for text, total in others]
        ranked = [(best, confidence), *sorted(others, key=lambda pair: -pair[1])]
        return [Alternative(text, round(min(total, 1.0), 4)) for text, total in ranked]


def text_of(characters: Iterable[Character]) -> str:
    return "".join(character.char for character in characters)


def collapse_spaces(characters: Iterable[Character]) -> list[Character]:
    """Remove the spaces at the ends, and those that follow another space."""
    kept: list[Character] = []
    for character in characters:
        if character.char != " " or (kept and kept[-1].char != " "):
            kept.append(character)
    return kept[:-1] if kept and kept[-1].char == " " else kept


Network = Callable[[Floats], Sequence[Any]]
"""Takes landmarks `[frames, columns]`, and returns the exported graph's output arrays."""


class StepOutputs(NamedTuple):
    """What a network that is aligned with time says about each step, both `[steps, classes]`."""

    log_probs: Floats
    """CTC's distribution, which spikes once for each character."""
    shown: Floats
    """The probability that the hand is showing a character, which lasts as long as it does."""

    @property
    def probabilities(self) -> Floats:
        """The larger of the two. Recorded clips alone leave `shown` flat, which counts as 0."""
        shown: Floats = self.shown - self.shown.min(1, keepdims=True)
        return np.maximum(np.exp(self.log_probs), shown)


class PhraseDecoder(Protocol):
    """Decodes one phrase while its frames are still arriving."""

    def push(self, clip: Clip) -> None:
        """Add the next frames."""

    def pop_settled(self) -> Decoded:
        """Remove and return the characters that later frames can no longer change."""

    def tail(self, approximate: bool = False) -> Decoded:
        """Decode the rest as if the phrase ended here. `approximate` may reuse earlier calls."""


@dataclass(frozen=True)
class Decoder(ABC):
    """Runs a network on clips and turns its outputs into characters. Each family has a subclass."""

    takes_words: ClassVar[bool] = False
    """Whether the decoding can take a list of words, a language prior or a kind of characters."""
    aligns: ClassVar[bool] = False
    """Whether the network's outputs are `StepOutputs`, which say when each character is shown."""

    network: Network
    architecture: Architecture
    alphabet: Alphabet
    prior: LanguagePrior | None = None
    words: Vocabulary | None = None
    only_words: bool = False
    """Whether each phrase must be one of the entries of `words`."""
    characters: str = "all"
    """A key of `CHARACTERS`: whether to read letters, digits or both."""
    alternatives: int = 0
    """How many texts are wanted. A decoder may find fewer."""

    @abstractmethod
    def accepts(self, outputs: Sequence[Any]) -> bool:
        """Return whether the network's outputs for zero frames fit this family and alphabet."""

    @abstractmethod
    def read(self, clip: Clip) -> Decoded:
        """Decode a preprocessed clip of any length as one phrase."""

    def read_letter(self, held: Clip) -> Decoded:
        """Decode a clip of one held handshape as one character."""
        decoded = self.read(held)
        firsts = [Hypothesis(text.strip()[:1], score) for text, score in decoded.hypotheses]
        return Decoded(decoded.characters[:1], firsts)

    def start_phrase(self, first_frame: int) -> PhraseDecoder:
        """Begin a phrase at a frame of a video or a stream."""
        return _BufferedPhrase(self)

    def run(self, clip: Clip) -> Sequence[Any]:
        """Run the network on a clip's first window."""
        return self.network(clip.columns(self.architecture.columns)[:MAX_WINDOW_FRAMES])


class _BufferedPhrase:
    """Keeps a window of frames and decodes all of it each time, which works for any family."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._frames: list[Floats] = []

    def push(self, clip: Clip) -> None:
        self._frames.extend(clip.frames)

    def pop_settled(self) -> Decoded:
        if len(self._frames) < MAX_WINDOW_FRAMES:
            return Decoded()
        settled, self._frames = self.tail(), []
        return settled

    def tail(self, approximate: bool = False) -> Decoded:
        if not self._frames:
            return Decoded()
        frames, stable = np.stack(self._frames), self._decoder.architecture.stable_slots
        return self._decoder.read(Clip(frames if stable else order_left_right(frames)))
