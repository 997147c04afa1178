import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dactylo.text.data.windows import BatchTokenizer, clean_text
from dactylo.text.distill.student import student_tokenizer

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
