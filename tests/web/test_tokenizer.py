"""The browser cuts a text into the same windows of token ids as Python."""

import json
import random
import struct

import pytest
from huggingface_hub import hf_hub_download
from playwright.sync_api import Error
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

from dactylo.text.data.windows import Windower, clean_text
from dactylo.text.distill.student import student_tokenizer
from dactylo.text.models.pretrained.config import CHECKPOINTS
from dactylo.text.models.tfidf.model import _character_tokenizer
from dactylo.text.models.word_vocabulary import UNKNOWN, most_common_words, word_tokenizer
from tests.text import helpers

pytestmark = pytest.mark.slow

WINDOW = 12
PARTS = [
    *"aAbe  .'!-_$7İΣßé中が한ก½²ﬁ…▁😀𠀀🦊\U0001d400\uff21\uff5e",
    *"\t\n\r\0\x1c\x85\xa0\u0301\u200d\u2028\u3000\ufe0f\ufeff\ufffd\ue000\ud83d",
    *["\r\n", "   ", "e\u0301", "ΟΔΟΣ ", "👩🏽\u200d💻", "'s", "``", "##", "ab" * 13, "🦊" * 25],
    *["[CLS]", "<unk>", "</s>", " constructor ", " __proto__ ", " the apple"],
]
rng = random.Random(0)
TEXTS = ["", "a" * 101, *("".join(rng.choices(PARTS, k=rng.randint(1, 12))) for _ in range(400))]
SEEN = [clean_text(text) for text in TEXTS[:40]]
"""What the vocabularies are made of. The other texts have words that they lack."""


def minilm():
    """Its file asks for padding and truncation."""
    return Tokenizer.from_file(hf_hub_download(CHECKPOINTS["minilm"], "tokenizer.json"))


def roberta_like():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(special_tokens=["<s>", "</s>"], show_progress=False)
    tokenizer.train_from_iterator(SEEN[:10], trainer)  # too few to hold every byte
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    return tokenizer


def with_added_tokens():
    tokenizer = roberta_like()
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Replace("-", "$&")])
    tokenizer.pre_tokenizer = splitters.Sequence(
        [splitters.Split(Regex(r"\w+"), "isolated"), splitters.ByteLevel(use_regex=False)]
    )
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), tokenizer.post_processor]
    )
    tokenizer.add_tokens(["  ", "   ", "e\u0301", AddedToken("s>", normalized=False), "[CLS]"])
    return tokenizer


def charsmap(replacements):
    """Build SentencePiece's table: a double-array trie, here with 256 cells for each node."""
    keys = {key.encode(): value.encode() + b"\0" for key, value in replacements.items()}
    prefixes = sorted({key[:end] for key in keys for end in range(len(key) + 1)})
    children = {prefix: 256 * index for index, prefix in enumerate(prefixes, 1)}
    trie, values = [0] * 256 * (len(prefixes) + 1), b""
    for prefix, base in children.items():
        label = prefix[-1] if prefix else 0
        node = children[prefix[:-1]] ^ label if prefix else 0
        trie[node] = (node ^ base) << 10 | (prefix in keys) << 8 | label
        if prefix in keys:
            trie[base] = 1 << 31 | len(values)
            values += keys[prefix]
    return struct.pack(f"<{len(trie) + 1}I", 4 * len(trie), *trie) + values


def unigram(*steps):
    pieces = [UNKNOWN, *"▁abeé.'s-\"7\u03c3中😀", "▁a", "ab", "abab", "▁the", "▁▁", "𠀀🦊"]
    scores = random.Random(0)
    tokenizer = Tokenizer(models.Unigram([(p, -scores.uniform(1, 12)) for p in pieces], 0))
    table = charsmap({"\uff21": "a", "e\u0301": "é", "…": "...", "\x1c": "", "\r": " ", "²": "7"})
    tokenizer.normalizer = normalizers.Sequence(
        [*steps, normalizers.Precompiled(table), normalizers.Strip()]
    )
    tokenizer.pre_tokenizer = splitters.Metaspace()
    return tokenizer


def albert_like():
    quotes = normalizers.Replace("``", '"')
    tokenizer = unigram(
        quotes, normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()
    )
    tokenizer.pre_tokenizer = splitters.Sequence(
        [splitters.WhitespaceSplit(), splitters.Metaspace()]
    )
    return tokenizer


TOKENIZERS = {
    "minilm": minilm,
    "roberta": roberta_like,
    "added tokens": with_added_tokens,
    "unigram": unigram,
    "albert": albert_like,
    "words": helpers.tokenizer,
    "scratch": lambda: word_tokenizer(most_common_words(SEEN, 1000), lowercase=True),
    "cased": lambda: word_tokenizer([UNKNOWN, "A", "a", "__proto__", "!"], lowercase=False),
    "tfidf": lambda: _character_tokenizer(SEEN, 1),
    "student": lambda: student_tokenizer(SEEN, []),
}


def cut(library, tokenizer_json, texts, window=WINDOW):
    script = """async ([tokenizer, texts, window]) => {
        const { Windower } = await import("./runtime/text/windows.js");
        const windower = new Windower(JSON.parse(tokenizer), window);
        return JSON.stringify(JSON.parse(texts).map((text) => windower.cut(text)));
    }"""
    return json.loads(library.evaluate(script, [tokenizer_json, json.dumps(texts), window]))


def differing(library, tokenizer, texts, window=WINDOW):
    """The starts of the texts whose windows in the browser are not Python's."""
    saved = tokenizer.to_str()
    expected = Windower(Tokenizer.from_str(saved), window)(texts)
    found = cut(library, saved, texts, window)
    return [text[:80] for at, text in enumerate(texts) if found[at] != expected[at].tolist()]


def test_texts_are_cleaned_as_in_python(library):
    script = """async (texts) => {
        const { cleanText } = await import("./runtime/text/tokenizer.js");
        return JSON.stringify(JSON.parse(texts).map(cleanText));
    }"""
    cleaned = json.loads(library.evaluate(script, json.dumps(TEXTS)))
    assert cleaned == [clean_text(text) for text in TEXTS]


@pytest.mark.parametrize("name", TOKENIZERS)
def test_awkward_texts_get_pythons_windows(library, name):
    assert differing(library, TOKENIZERS[name](), TEXTS) == []


def test_the_same_pieces_in_another_order_tie_as_in_python(library):
    for seed in range(12):
        scores = random.Random(seed)
        pieces = [(piece, -scores.uniform(9, 13)) for piece in (UNKNOWN, "-", "---")]
        tokenizer = Tokenizer(models.Unigram(pieces, 0))
        assert differing(library, tokenizer, ["-" * length for length in range(30)]) == []


@pytest.mark.parametrize("name", ["unigram", "tfidf", "student"])
def test_a_huge_word_or_gap_neither_overflows_the_stack_nor_hangs(library, name):
    text = "a" + " " * 150_000 + "b" * 150_000
    assert differing(library, TOKENIZERS[name](), [text], window=512) == []


@pytest.mark.parametrize(
    ("part", "step", "named"),
    [
        ("normalizer", normalizers.Nmt(), "the normalizer Nmt"),
        ("pre_tokenizer", splitters.UnicodeScripts(), "the pre-tokenizer UnicodeScripts"),
        ("pre_tokenizer", splitters.Split(" ", "contiguous"), "Split as Contiguous"),
        ("model", models.BPE(dropout=0.5), "BPE with dropout"),
    ],
)
def test_a_step_that_cannot_be_reproduced_is_refused(library, part, step, named):
    tokenizer = helpers.tokenizer()
    setattr(tokenizer, part, step)
    with pytest.raises(Error, match=f"uses {named}, which cannot run in a browser"):
        cut(library, tokenizer.to_str(), [])
