"""Synthetic texts for the teacher to label.

A teacher knows far more than its training rows show. Variants of those rows ask it about words and
phrasings that they lack.
"""

from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.calibration import Matrix
from dactylo.text.data.tokens import clean_text
from dactylo.text.distill.vocabulary import tokens_by_id

_COUNTS = ((0, 0), (1500, 30_000), (10_000, 30_000), (30_000, 80_000))
"""How many variants are made of so many texts, with straight lines between the points."""
_MAX_TOKENS = 48
"""A longer text gives an excerpt, which bounds the teacher's time."""
_NEIGHBOURS = 20
_REPLACED_SHARE = 0.25
"""The share of words that are replaced by one of similar meaning."""
_SPLICE_SHARE = 0.5
"""The share of texts that start as one row and end as another."""
_RARITY_EXPONENT = 0.75
_SIMILARITY_ROWS = 1024


def synthetic_texts(
    tokenizer: Tokenizer,
    embeddings: Tensor,
    seed: int,
    texts: Sequence[str],
    scores: Matrix,
) -> list[str]:
    """Return distinct variants of `texts`, mostly of those with a rare label.

    `scores` `[texts, labels]` are the teacher's, and `embeddings` is `[tokenizer's ids, width]`.
    """
    rng = np.random.default_rng(seed)
    count = int(np.interp(len(texts), *np.transpose(_COUNTS)))
    rarity = (
        scores.astype(np.float64) @ scores.mean(axis=0).clip(min=1e-3) ** -_RARITY_EXPONENT + 1e-9
    )
    pairs = rng.choice(len(texts), (count, 2), p=rarity / rarity.sum())
    tokens = {row: _excerpt(tokenizer, texts[row], rng) for row in np.unique(pairs)}
    spliced = [
        _splice(tokens[one], tokens[other], rng) if rng.random() < _SPLICE_SHARE else tokens[one]
        for one, other in pairs
    ]
    ids = np.concatenate(spliced)
    is_word = np.array([token.isalpha() for token in tokens_by_id(tokenizer)])
    replaced = is_word[ids] & (rng.random(len(ids)) < _REPLACED_SHARE)
    if replaced.any():
        ids[replaced] = _similar(ids[replaced], np.flatnonzero(is_word), embeddings, rng)
    variants = np.split(ids, np.cumsum([len(each) for each in spliced[:-1]]))
    decoded = tokenizer.decode_batch([each.tolist() for each in variants])
    return list(dict.fromkeys(filter(str.strip, decoded)))


def _excerpt(tokenizer: Tokenizer, text: str, rng: np.random.Generator) -> np.ndarray:
    ids = np.array(tokenizer.encode(clean_text(text)).ids, np.int64)
    start = rng.integers(max(len(ids) - _MAX_TOKENS, 0) + 1)
    return ids[start : start + _MAX_TOKENS]


def _splice(one: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    share = rng.random()
    return np.concatenate([one[: round(share * len(one))], other[round(share * len(other)) :]])


def _similar(
    ids: np.ndarray, candidates: np.ndarray, embeddings: Tensor, rng: np.random.Generator
) -> np.ndarray:
    """Draw for each id one of the candidates that are nearest to it by cosine."""
    distinct, positions = np.unique(ids, return_inverse=True)
    unit, count = F.normalize(embeddings, dim=1), min(_NEIGHBOURS, len(candidates))
    parts, others = torch.split(unit[distinct], _SIMILARITY_ROWS), unit[candidates].T
    nearest = torch.cat([(part @ others).topk(count).indices for part in parts]).numpy()
    drawn: np.ndarray = candidates[nearest[positions, rng.integers(count, size=len(ids))]]
    return drawn
