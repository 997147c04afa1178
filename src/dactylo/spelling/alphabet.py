"""The characters that a model reads, and the CTC class that stands for each."""

import unicodedata

from dactylo.spelling.data.landmarks import ArrayT

BLANK = 0
"""CTC's class for "no character"."""

KAGGLE_ALPHABET = " !#$%&'()*+,-./0123456789:;=?@[_abcdefghijklmnopqrstuvwxyz~"

LOOKALIKES = ("0o", "2v", "6w", "9f")
"""Pairs that share a handshape, which only context tells apart."""

_FIRST_CHARACTER = BLANK + 1


class Alphabet(str):
    """A model's characters, in order. As CTC classes they are numbered from 1, after the blank."""

    __slots__ = ()

    @property
    def num_classes(self) -> int:
        """The number of characters, plus the blank."""
        return _FIRST_CHARACTER + len(self)

    @property
    def space_class(self) -> int:
        """The class of the space, or the blank in an alphabet that has no space."""
        return self.class_of(" ") if " " in self else BLANK

    def class_of(self, char: str) -> int:
        return _FIRST_CHARACTER + self.index(char)

    def classes_of(self, text: str) -> list[int]:
        return [self.class_of(char) for char in text]

    def covers(self, text: str) -> bool:
        """Return whether every character of `text` is in the alphabet."""
        return set(text) <= set(self)

    @staticmethod
    def without_blank(scores: ArrayT) -> ArrayT:
        """Cut `[..., classes]` down to `[..., characters]`, in NumPy or torch."""
        characters: ArrayT = scores[..., _FIRST_CHARACTER:]
        return characters


def with_kaggle_first(characters: str) -> str:
    """Return Kaggle's alphabet in its order, followed by those of `characters` that it lacks."""
    return "".join(dict.fromkeys(KAGGLE_ALPHABET + characters))


def normalize_phrase(text: str) -> str:
    """Lower-case a phrase, join each accent to its letter, and collapse the spaces."""
    return " ".join(unicodedata.normalize("NFC", text.lower()).split())


def as_letter(name: str) -> str | None:
    """Return the one character that a label names, in any case or Unicode form, or None."""
    # A few letters, such as İ, become two characters in lower case.
    forms = (normalize_phrase(name), unicodedata.normalize("NFC", name.strip()), name.strip())
    return next((form for form in forms if len(form) == 1), None)
