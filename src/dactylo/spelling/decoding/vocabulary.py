"""A user's word list, and the bonus that the beam search gives its words."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.tables.delimited import read_text

_BONUS_PER_LETTER = 1.2
_MAX_BONUS = 6.0
"""Bonuses are log-odds, so a listed word can beat a reading that is up to 400 times likelier."""


class Vocabulary:
    """Words to prefer, in any letter case. A listed phrase counts as its separate words."""

    def __init__(self, lines: Iterable[str], alphabet: str, name: str = "The word list") -> None:
        # People list words with commas and quotes too, and neither is ever inside a word.
        listed = {word for line in lines for word in re.findall(r'[^\s,;"]+', line.lower())}
        self._words = sorted(word for word in listed if set(word) <= set(alphabet))
        if not self._words:
            raise DactyloError(f"{name} has no word that is spelled with {alphabet.strip()}.")
        if skipped := listed.difference(self._words):
            logger.warning(
                f"{name}: skipped {pluralize(len(skipped), 'word')} with characters that the model "
                f"cannot read, such as {min(skipped)!r}."
            )

    def bonus(self, word: str, finished: bool) -> float:
        """Return the log-odds bonus of a listed word or, unless `finished`, of a prefix of one."""
        index = bisect_left(self._words, word)
        nearest = self._words[index] if index < len(self._words) else ""
        listed = nearest == word if finished else nearest.startswith(word)
        return min(_BONUS_PER_LETTER * len(word), _MAX_BONUS) if listed else 0.0


Words = str | Path | Iterable[str] | Vocabulary
"""A file of words, or the words themselves."""


def as_vocabulary(words: Words, alphabet: str) -> Vocabulary:
    if isinstance(words, Vocabulary):
        return words
    if isinstance(words, str | Path):
        return Vocabulary([read_text(Path(words))], alphabet, str(words))
    return Vocabulary(words, alphabet)
