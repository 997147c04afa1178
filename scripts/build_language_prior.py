"""Build the English prior's tables: words, pairs of words, and character n-grams.

The frequencies are those of CMU PocketSphinx's US English language model (`pip install
pocketsphinx`). More words come from SCOWL (http://wordlist.aspell.net; Debian's package `scowl`),
and names from the 1990 US Census (dist.all.last, dist.female.first and dist.male.first, which the
`names` package on PyPI also holds). NOTICE has their terms. Nothing is added to these lists or
taken out by hand.
"""

import argparse
import heapq
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pocketsphinx import LogMath, NGramModel, get_model_path
from safetensors.numpy import save

from dactylo.spelling.decoding.language import (
    BOUNDARY,
    COST_UNIT,
    LANGUAGES,
    ORDER,
    SYMBOLS,
    ngram_key,
)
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

WORDS = 2**16
"""The size of the lexicon, so that a word's number takes two bytes."""
FLATTENING = 0.7
"""Frequencies are raised to this power, as the commonest words are more often signed."""
LISTED_SHARE = 0.6
"""Of a word's probability, the part that comes from the lists of words and names."""
BREVITY = 0.75
"""A factor for each letter, as the words that are spelled are mostly short ones or short forms."""
PAIRS = 300_000
MAX_RANK_PRODUCT = 10**7
"""Two words whose ranks multiply to more are not tried as a pair."""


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
    # Lone letters are a part of the mixture on their own.
    return Counter(
        {
            word: weight * LENGTH_DECAY ** (len(word) - 6)
            for word, weight in words.items()
            if re.fullmatch("[a-z]{2,}", word)
        }
    )


def ngram_tables(listed: Counter[str]) -> dict[str, np.ndarray]:
    counts: Counter[str] = Counter()
    for word, weight in listed.items():
        text = BOUNDARY + word + BOUNDARY
        for end in range(2, len(text) + 1):
            for start in range(max(0, end - ORDER), end):
                counts[text[start:end]] += weight
    kept = sorted((ngram_key(ngram), count) for ngram, count in counts.items() if count > MIN_COUNT)
    keys, values = zip(*kept, strict=True)
    return {"ngram_keys": np.array(keys, np.uint32), "ngram_counts": np.array(values, np.float32)}


class Speech:
    """PocketSphinx's model. It cannot list its n-grams, so each one is asked for."""

    def __init__(self) -> None:
        folder = Path(get_model_path("en-us"))
        self._model = NGramModel.readfile(str(folder / "en-us.lm.bin"))
        self._unit = LogMath().log_to_ln(1)
        dictionary = (folder / "cmudict-en-us.dict").read_text("utf-8")
        words = re.findall(r"^(a|i|[a-z]+'?[a-z]+(?<!^.'s)) ", dictionary, re.MULTILINE)
        frequencies = {word: self.probability(word) for word in words}
        self.frequencies = Counter({word: each for word, each in frequencies.items() if each})

    def probability(self, word: str, *before: str) -> float:
        return math.exp(self._unit * self._model.prob([word, *before]))

    def pairs(self) -> Iterator[tuple[float, str, str, float]]:
        """Yield what knowing a pair gains, its two words, and the second's probability."""
        ranked = self.frequencies.most_common()
        for rank, (first, frequency) in enumerate(ranked, 1):
            for second, alone in ranked[: MAX_RANK_PRODUCT // rank]:
                if (after := self.probability(second, first)) > alone:
                    yield frequency * after * math.log(after / alone), first, second, after


def word_tables(speech: Speech, listed: Counter[str]) -> dict[str, np.ndarray]:
    def plain(word: str) -> str:
        return word.replace("'", "")

    spoken: Counter[str] = Counter()
    for word, frequency in speech.frequencies.items():
        spoken[plain(word)] += frequency
    flattened = Counter({word: frequency**FLATTENING for word, frequency in spoken.items()})
    words = sorted(word for word, _ in mixture(flattened, listed, 1).most_common(WORDS))
    mixed = mixture(flattened, listed, BREVITY)
    number = {word: index for index, word in enumerate(words)}

    pairs: Counter[tuple[int, int]] = Counter()
    for _, first, second, after in heapq.nlargest(PAIRS, speech.pairs()):
        if plain(first) in number and plain(second) in number:
            share = speech.frequencies[first] / spoken[plain(first)]  # of it's in its
            pairs[number[plain(first)], number[plain(second)]] += share * after
    keys = sorted(pairs)
    firsts, seconds = np.array(keys).T
    return {
        "words": np.frombuffer("\n".join(words).encode(), np.uint8),
        "word_costs": as_costs([mixed[word] for word in words]),
        "pair_starts": firsts.searchsorted(np.arange(len(words) + 1)).astype(np.uint32),
        "pair_words": seconds.astype(np.uint16),
        "pair_costs": as_costs([pairs[key] for key in keys]),
    }


def mixture(spoken: Counter[str], listed: Counter[str], brevity: float) -> Counter[str]:
    mixed: Counter[str] = Counter()
    for counts, share in (spoken, 1 - LISTED_SHARE), (listed, LISTED_SHARE):
        weights = {word: count * brevity ** len(word) for word, count in counts.items()}
        scale = share / sum(weights.values())
        mixed.update({word: scale * weight for word, weight in weights.items()})
    return mixed


def as_costs(probabilities: list[float]) -> np.ndarray:
    return np.rint(-np.log(probabilities) / COST_UNIT).clip(0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scowl", type=Path, help="the folder of english-words.10 and its kin")
    parser.add_argument("census", type=Path, help="the folder of dist.all.last and its kin")
    parser.add_argument("--out", type=Path, default=LANGUAGES["en"])
    arguments = parser.parse_args()

    listed = weighted_words(arguments.scowl, arguments.census)
    tables = ngram_tables(listed) | word_tables(Speech(), listed)
    arguments.out.write_bytes(save(tables))
    print(f"Wrote {arguments.out}:", {name: len(table) for name, table in tables.items()})


if __name__ == "__main__":
    main()
