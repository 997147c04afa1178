"""Count the character n-grams of English words and names, for the beam search's prior.

The words are SCOWL's (http://wordlist.aspell.net; Debian's package `scowl`), and the names those of
the 1990 US Census (dist.all.last, dist.female.first and dist.male.first, which the `names` package
on PyPI also holds). NOTICE has their terms. Nothing is added to these lists or taken out by hand.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from dactylo.spelling.decoding.language import BOUNDARY, LANGUAGES, ORDER, SYMBOLS, ngram_key
from dactylo.spelling.decoding.vocabulary import as_spelled

LEVEL_WEIGHTS = {10: 16, 20: 6, 35: 2, 40: 1.5, 50: 1}
"""SCOWL's levels, from the commonest words down."""
WORD_LISTS = {"words": 1, "upper": 3, "proper-names": 2, "abbreviations": 3}
"""Signers have a sign for most ordinary words, and spell names and short forms."""
NAME_LISTS = {"dist.all.last": 5000, "dist.female.first": 2000, "dist.male.first": 1200}
"""How many of the commonest names are taken from each."""
NAME_WEIGHT = 30
"""Times the square root of the percentage of people who have the name."""
LENGTH_DECAY = 0.75
"""A list counts each word once, but short words are spelled far more often than long ones."""
MIN_COUNT = 0.5
"""Rarer n-grams are left out, to keep the file small."""


def weighted_words(scowl: Path, census: Path) -> Counter[str]:
    words: Counter[str] = Counter()
    for kind, kind_weight in WORD_LISTS.items():
        for level, level_weight in LEVEL_WEIGHTS.items():
            for path in (scowl / f"{each}-{kind}.{level}" for each in ("english", "american")):
                lines = path.read_text("utf-8").split() if path.is_file() else []
                for word in lines:
                    if "'" not in word:  # every noun is listed with its possessive too
                        words[as_spelled(word, SYMBOLS[1:])] += kind_weight * level_weight
    for name, count in NAME_LISTS.items():
        for line in (census / name).read_text("ascii").splitlines()[:count]:
            word, percent, *_ = line.split()
            words[word.lower()] += NAME_WEIGHT * float(percent) ** 0.5
    return words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scowl", type=Path, help="the folder of english-words.10 and its kin")
    parser.add_argument("census", type=Path, help="the folder of dist.all.last and its kin")
    parser.add_argument("--out", type=Path, default=LANGUAGES["en"])
    arguments = parser.parse_args()

    counts: Counter[str] = Counter()
    words = weighted_words(arguments.scowl, arguments.census)
    for word, weight in words.items():
        if len(word) > 1 and set(word) <= set(SYMBOLS[1:]):  # lone letters are a part of their own
            text = BOUNDARY + word + BOUNDARY
            for end in range(2, len(text) + 1):
                for start in range(max(0, end - ORDER), end):
                    counts[text[start:end]] += weight * LENGTH_DECAY ** (len(word) - 6)
    kept = sorted((ngram_key(ngram), count) for ngram, count in counts.items() if count > MIN_COUNT)
    keys, values = zip(*kept, strict=True)
    save_file(
        {"keys": np.array(keys, np.uint32), "counts": np.array(values, np.float32)}, arguments.out
    )
    print(f"Wrote {len(kept):,} n-grams of {len(words):,} words to {arguments.out}.")


if __name__ == "__main__":
    main()
