"""The student's vocabulary: the words of the user's texts, and the teacher's tokens.

Every student has a WordPiece tokenizer of its own, whatever its teacher's is. So its size does not
grow with a multilingual teacher, and an ensemble's members need not share a tokenizer.
"""

import string
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from dactylo.text.models.word_vocabulary import UNKNOWN, count_words, split_words

MAX_TOKENS = 28_000
"""With more, a student would not fit in 5 MB."""
CONTINUATION = "##"
"""Starts a token that goes on with a word."""

_MAX_WORDS = 18_000
_MAX_CHARACTERS = 6000
_MAX_WORD_LENGTH = 24
"""Longer runs without a space, as in Thai, are cut. WordPiece's time grows with their square."""
_MAX_TEXTS = 100_000
"""The size of the sample in which words are counted."""


def student_tokenizer(texts: Sequence[str], teachers: Sequence[Tokenizer]) -> Tokenizer:
    """Build a tokenizer for texts like these. Id 0 is the unknown token."""
    splitter = _wordpiece([UNKNOWN])
    words = count_words(splitter, texts[:: 1 + len(texts) // _MAX_TEXTS])
    letters: Counter[str] = Counter()
    for word, count in words.items():
        for letter in word:
            letters[letter] += count
    alphabet = [letter for letter, _ in letters.most_common(_MAX_CHARACTERS)]
    repeated = [word for word, count in words.most_common(_MAX_WORDS) if count > 1]

    # The teacher's tokens cover words that these texts lack. Only those of their scripts can help.
    known = {*alphabet, *string.printable}
    inherited = (
        prefix + word
        for teacher in teachers
        for prefix, word in _tokens_of(teacher, splitter)
        if known.issuperset(word)
    )
    inner = (
        CONTINUATION + letter for letter in alphabet if len(split_words(splitter, letter * 2)) == 1
    )
    tokens = dict.fromkeys(chain([UNKNOWN], alphabet, inner, repeated, inherited))
    return _wordpiece(list(islice(tokens, MAX_TOKENS)))


def tokens_by_id(tokenizer: Tokenizer) -> list[str]:
    vocabulary = tokenizer.get_vocab()
    return sorted(vocabulary, key=vocabulary.__getitem__)


def _wordpiece(tokens: Sequence[str]) -> Tokenizer:
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=UNKNOWN))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False, lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.FixedLength(_MAX_WORD_LENGTH)]
    )
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _tokens_of(teacher: Tokenizer, splitter: Tokenizer) -> Iterator[tuple[str, str]]:
    """Yield a tokenizer's tokens in the order of their ids, which is about that of frequency.

    Each is `CONTINUATION` or "", with its text as `splitter` would write it.
    """
    # Tokenizers mark a word's start in different ways, but all decode it as a space.
    first = teacher.encode("a", add_special_tokens=False).ids
    before = teacher.decode(first)
    for decoded in teacher.decode_batch([[*first, i] for i in range(teacher.get_vocab_size())]):
        text = decoded.removeprefix(before)
        if len(words := split_words(splitter, text)) == 1:
            goes_on = len(split_words(splitter, "a" + text)) == 1
            yield CONTINUATION * goes_on, words[0]
