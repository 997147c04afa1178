"""What decoding returns: the best text's characters, and the n-best list behind it."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from dactylo.spelling.results import Alternative, Character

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

    @property
    def text(self) -> str:
        return text_of(self.characters)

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
        return Decoded([*self.characters, *other.characters], joined)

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
