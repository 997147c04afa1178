"""The interface between a family's network and the code that reads clips, videos and streams."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.hand_slots import order_left_right
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.hypotheses import Decoded, Hypothesis
from dactylo.spelling.decoding.language import LanguagePrior
from dactylo.spelling.decoding.vocabulary import Vocabulary
from dactylo.spelling.models.base import Architecture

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
        """The larger of the two. A model trained on recorded clips alone has no use of `shown`."""
        return np.maximum(np.exp(self.log_probs), self.shown)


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
