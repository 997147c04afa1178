"""Restricts a reading to letters or to digits, where a user knows which are meant."""

import numpy as np

from dactylo.spelling.alphabet import LOOKALIKES, Alphabet
from dactylo.spelling.data.landmarks import Floats

CHARACTERS = {"letters": str.isalpha, "digits": str.isdigit, "all": str.isalnum}
"""What each choice lets through. Spaces and punctuation always pass."""


def choices_for(alphabet: str) -> list[str]:
    """List the keys of `CHARACTERS` that leave a model something to read."""
    return [name for name in CHARACTERS if name == "all" or any(map(CHARACTERS[name], alphabet))]


def restricted(probs: Floats, alphabet: Alphabet, characters: str) -> Floats:
    """Move the probability of the characters that are ruled out, in `[steps, classes]`.

    That of a lookalike goes to its twin, and the rest to the allowed characters in proportion.
    """
    if characters == "all":
        return probs
    allows, probs = CHARACTERS[characters], probs.astype(np.float64)
    every = alphabet.classes_of("".join(filter(str.isalnum, alphabet)))
    allowed = alphabet.classes_of("".join(filter(allows, alphabet)))
    total = probs[:, every].sum(axis=1, keepdims=True)
    for pair in filter(alphabet.covers, LOOKALIKES):
        twins = alphabet.classes_of(pair)
        probs[:, twins] = probs[:, twins].sum(axis=1, keepdims=True)
    kept = probs[:, allowed] + 1e-30
    probs[:, every] = 0
    probs[:, allowed] = kept * total / kept.sum(axis=1, keepdims=True)
    return probs
