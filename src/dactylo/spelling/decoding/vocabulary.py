"""A user's word list, and the bonus that the beam search gives its words."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.tables.delimited import read_text

_BONUS_PER_LETTER = 1.2
_MAX_BONUS = 6.0
"""Bonuses are log-odds, so a listed word can beat a reading that is up to 400 times likelier."""

_PLAIN_LETTERS = {
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "þ": "th",
    "\u0131": "i",
}
"""Latin letters that Unicode does not split into a letter and an accent."""
_DROPPED_CATEGORIES = ("Mn", "Lm", "Cf", "P", "S")
"""Unicode's accents, invisible marks, punctuation and symbols."""


def as_spelled(text: str, alphabet: str) -> str:
    """Write a text as a hand spells it: in lower case, and without accents or punctuation.

    Whatever the alphabet has is kept, and so is whatever has no plainer form.
    """

    def plain(char: str) -> str:
        parts = unicodedata.normalize("NFKD", _PLAIN_LETTERS.get(char, char)).lower()
        is_dropped = (unicodedata.category(each).startswith(_DROPPED_CATEGORIES) for each in parts)
        return "".join(each for each, drop in zip(parts, is_dropped, strict=True) if not drop)

    lowered = unicodedata.normalize("NFC", text).lower()
    return "".join(char if char in alphabet else plain(char) for char in lowered)


def letters_of(entry: str, alphabet: str) -> str:
    """Return the letters and digits that spell an entry, by which it is matched."""
    return "".join(filter(str.isalnum, as_spelled(entry, alphabet)))


class Vocabulary:
    """A word list in any letter case. It can be preferred word by word, or imposed line by line."""

    def __init__(self, lines: Iterable[str], alphabet: str, name: str = "The word list") -> None:
        self._alphabet = alphabet
        texts = (text.removeprefix("\ufeff") for text in lines)  # a file's byte order mark
        self._lines = [" ".join(line.split()) for text in texts for line in text.splitlines()]
        # People list words with commas and quotes too, and neither is ever inside a word.
        typed = {word for line in self._lines for word in re.findall(r'[^\s,;"]+', line)}
        listed = {as_spelled(word, alphabet) for word in typed} - {""}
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

    @cached_property
    def entries(self) -> dict[str, list[str]]:
        """The lines as they are listed, by the letters and digits that spell them."""
        entries: dict[str, dict[str, str]] = defaultdict(dict)
        for line in self._lines:
            letters = letters_of(line, self._alphabet)
            if letters and set(letters) <= set(self._alphabet):
                entries[letters].setdefault(unicodedata.normalize("NFC", line), line)
        return {letters: list(lines.values()) for letters, lines in entries.items()}


Words = str | Path | Iterable[str] | Vocabulary
"""A file of words, or the words themselves."""


def as_vocabulary(words: Words, alphabet: str) -> Vocabulary:
    if isinstance(words, Vocabulary):
        return words
    if isinstance(words, str | Path):
        return Vocabulary([read_text(Path(words))], alphabet, str(words))
    return Vocabulary(words, alphabet)
