"""A user's word list, and how much the search should favour it."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.tables.delimited import read_text

_A_LETTER = 1.2
_MOST = 6.0
"""Bonuses are log-odds. A listed word wins while it is within 400 to 1 of the best reading."""


class Vocabulary:
    """Words to prefer. Listed phrases count word by word, and letter case does not count."""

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
        """What a word has earned, or an unfinished one may yet earn."""
        place = bisect_left(self._words, word)
        nearest = self._words[place] if place < len(self._words) else ""
        listed = nearest == word if finished else nearest.startswith(word)
        return min(_A_LETTER * len(word), _MOST) if listed else 0.0


Words = str | Path | Iterable[str] | Vocabulary
"""A file of words, or the words themselves."""


def as_vocabulary(words: Words, alphabet: str) -> Vocabulary:
    if isinstance(words, Vocabulary):
        return words
    if isinstance(words, str | Path):
        return Vocabulary([read_text(Path(words))], alphabet, str(words))
    return Vocabulary(words, alphabet)
