"""Random phrases. They follow no language's spelling, because people fingerspell names."""

import numpy as np

_VOWELS = "aeiouy"


def random_phrase(characters: str, length: int, rng: np.random.Generator) -> str:
    """Return about `length` characters of words and numbers, with some doubled letters."""
    digits = [char for char in characters if char.isdigit()]
    letters = [char for char in characters if not char.isdigit()]
    max_word_length = 12 if rng.random() < 0.4 else 7
    phrase = ""
    while len(phrase) < length:
        remaining = length - len(phrase)
        if digits and (not letters or rng.random() < 0.22):
            phrase += _random_word([digits], min(int(rng.integers(1, 8)), remaining), rng)
        else:
            phrase += _random_word(
                _letter_pools(letters, rng),
                min(int(rng.integers(2, max_word_length + 1)), remaining),
                rng,
            )
        # Sometimes there is no space, so that letters meet digits as they do in a user name.
        phrase += " " if rng.random() < 0.93 else ""
    return phrase.strip()


def random_sentence(characters: str, length: int, rng: np.random.Generator) -> str:
    """Return about `length` characters of words that are as short as those of running text."""
    words: list[str] = []
    while len(" ".join(words)) < length:
        word = random_phrase(characters, 1 + int(rng.gamma(2.5, 1.5)), rng)
        words.append(word.replace(" ", ""))
    return " ".join(words)


def _letter_pools(letters: list[str], rng: np.random.Generator) -> list[list[str]]:
    """Return the sets that a word's letters are drawn from in turn, so some are pronounceable."""
    vowels = [char for char in letters if char in _VOWELS]
    consonants = [char for char in letters if char not in _VOWELS]
    if not vowels or not consonants or rng.random() < 0.6:
        return [letters]
    return [consonants, vowels] if rng.random() < 0.7 else [vowels, consonants]


def _random_word(pools: list[list[str]], length: int, rng: np.random.Generator) -> str:
    word = ""
    for index in range(length):
        pool = pools[index % len(pools)]
        # A repeated j or z looks unlike other doubled letters, so it needs more examples.
        repeats = word and rng.random() < (0.2 if word[-1] in "jz" else 0.04)
        if repeats and word[-2:] != 2 * word[-1]:
            word += word[-1]
        else:
            word += pool[rng.integers(len(pool))]
    return word
