from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dactylo.text.data.windows import (
    BatchTokenizer,
    Windower,
    batch_by_length,
    clean_text,
    run_in_batches,
)
from dactylo.text.distill.student import student_tokenizer
from tests.text.helpers import FILLER, tokenizer


@given(st.integers(1, 200), st.integers(8, 40))
def test_windows_overlap_and_leave_nothing_out(length, window):
    words = tokenizer()
    words.model = models.WordLevel({str(n): n + 4 for n in range(200)} | {"<unk>": 3}, "<unk>")
    (windows,) = Windower(words, window)([" ".join(map(str, range(length)))])
    assert windows.shape[1] == min(window, length + 2)
    assert (windows[:, [0, -1]] == [0, 2]).all()
    assert set(windows[:, 1:-1].flat) == set(range(4, length + 4))
    assert all(after[1] <= before[-2] for before, after in pairwise(windows))


@given(st.lists(st.lists(st.sampled_from(FILLER), max_size=30).map(" ".join)), st.booleans())
def test_texts_that_are_cut_together_get_the_windows_of_each_alone(texts, wrapped):
    windower = Windower(tokenizer(wrapped), 8)
    together = [each.tolist() for each in windower(texts)]
    assert together == [windower([text])[0].tolist() for text in texts]


def test_a_typed_special_token_is_text_and_a_text_of_no_tokens_still_has_a_window():
    assert Windower(tokenizer(), 16)(["the </s> a"])[0].tolist()[0].count(2) == 1
    assert Windower(tokenizer(wrapped=False), 16)([" "])[0].shape == (1, 1)


@given(st.lists(st.integers(1, 50)).map(sorted), st.integers(1, 120), st.integers(1, 9))
def test_runs_cover_everything_within_their_limits(sizes, tokens, most):
    batches = [sizes[run] for run in batch_by_length(sizes, tokens, most)]
    assert [size for batch in batches for size in batch] == sizes
    assert all(len(b) == 1 or (len(b) <= most and len(b) * b[-1] <= tokens) for b in batches)


@given(
    st.lists(st.lists(st.sampled_from(FILLER), min_size=1, max_size=30).map(" ".join), min_size=1)
)
def test_sorted_batches_give_what_each_text_gives_alone(texts):
    def forward(ids, mask):
        total = ((ids + 1.0) * mask).sum(axis=1)
        return np.stack([total, mask.sum(axis=1)], axis=1), total / 20

    windowed = Windower(tokenizer(), 10)(texts)
    for text, batched in zip(windowed, run_in_batches(windowed, forward, 40), strict=True):
        values, relevance = forward(text, np.ones_like(text))
        np.testing.assert_allclose(batched, np.average(values, 0, np.exp(relevance)))


LETTERS = "abAΣé\u0301中ก,!# \t\r\n\xa0\0🙂\ud83d"


def bert_like(added=(), lowercase=True):
    pieces = ["?", *"abAeé中,!", "##a", "##b", "ab", "##ab"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="?"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_tokens(list(added))
    return tokenizer


@pytest.mark.parametrize(
    "tokenizer",
    [
        bert_like(),
        bert_like(lowercase=False),
        bert_like(["a b"]),
        student_tokenizer([LETTERS, "ab ab"], [bert_like()]),
    ],
    ids=["bert", "cased", "a token with a space", "student"],
)
@given(st.lists(st.text(st.sampled_from(LETTERS), max_size=40), min_size=1))
def test_many_texts_get_the_tokens_that_each_gets_alone(tokenizer, texts):
    texts = ["a b", "Ab,aB"] * 128 + texts
    alone = {text: tokenizer.encode(clean_text(text)).ids for text in set(texts)}
    assert BatchTokenizer(tokenizer)(texts).to_pylist() == [alone[text] for text in texts]
