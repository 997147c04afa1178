"""Random phrases. They follow no language's spelling, because people fingerspell names."""

import numpy as np

_VOWELS = "aeiouy"


def random_phrase(characters: str, length: int, rng: np.random.Generator) -> str:
    """About `length` characters: words, runs of digits, doubles and single spaces."""
    digits = [char for char in characters if char.isdigit()]
    letters = [char for char in characters if not char.isdigit()]
    longest = 12 if rng.random() < 0.4 else 7
    phrase = ""
    while len(phrase) < length:
        left = length - len(phrase)
        if digits and (not letters or rng.random() < 0.22):
            phrase += _run([digits], min(int(rng.integers(1, 8)), left), rng)
        else:
            phrase += _run(_pools(letters, rng), min(int(rng.integers(2, longest + 1)), left), rng)
        # Now and then letters meet digits with no space, as in a user name or a flat's number.
        phrase += " " if rng.random() < 0.93 else ""
    return phrase.strip()


def _pools(letters: list[str], rng: np.random.Generator) -> list[list[str]]:
    """What a word's letters are drawn from, in turn. Some words can be pronounced."""
    vowels = [char for char in letters if char in _VOWELS]
    consonants = [char for char in letters if char not in _VOWELS]
    if not vowels or not consonants or rng.random() < 0.6:
        return [letters]
    return [consonants, vowels] if rng.random() < 0.7 else [vowels, consonants]


def _run(pools: list[list[str]], length: int, rng: np.random.Generator) -> str:
    run = ""
    for place in range(length):
        pool = pools[place % len(pools)]
        # A repeated movement looks like no other double, so it needs examples of its own.
        doubles = run and rng.random() < (0.2 if run[-1] in "jz" else 0.04)
        run += run[-1] if doubles and run[-2:] != 2 * run[-1] else pool[rng.integers(len(pool))]
    return run
