"""The `tfidf` backbone: a linear model on TF-IDF of character n-grams.

It is written as an `Encoder`, so that it trains and exports like every other backbone.
`padding_mask` is 1 at real tokens and 0 at padding.
"""

from collections.abc import Sequence

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, processors
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.text.data.splits import text_key
from dactylo.text.data.windows import Windower, Windows, pad_windows
from dactylo.text.models.base import Backbone, BackboneRequest, Regularization
from dactylo.text.models.model import LinearEncoder
from dactylo.text.models.tfidf.config import TfIdfArchitecture
from dactylo.text.models.word_vocabulary import LONG_NUMBER_DIGITS, UNKNOWN, ranked_tokens

_WINDOW = 512
_LR = 0.003
_MAX_WIDTH = 32
"""The rank of the linear model, on a large table with more labels than this."""
_MAX_CHARACTERS = 5000
"""The size of the vocabulary."""
_MIN_TEXTS = 3
"""The distinct texts that must share an n-gram. Rarer ones could be chained back into a text."""
_MAX_IDF_TEXTS = 50_000
"""The size of the sample from which the vocabulary and the IDF are computed."""
_IDF_BATCH_SIZE = 256

# The rolling hash of n-grams. Trained weights depend on it.
_HASH_BASE = 1_000_003
_HASH_MODULUS = 2**31 - 1


class TfIdfEncoder(LinearEncoder):
    """An encoder whose states, once mean-pooled, are the window's TF-IDF vector times a matrix."""

    idf: Tensor

    def __init__(self, config: TfIdfArchitecture) -> None:
        super().__init__()
        self.config, self.width = config, config.width
        self.grams = nn.Embedding(config.buckets, config.width)
        nn.init.zeros_(self.grams.weight)
        self.register_buffer("idf", torch.ones(config.buckets))

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        ngrams, weight = self._weights(ids, padding_mask)
        weight = weight * padding_mask.sum(dim=1)[:, None, None]  # cancels mean pooling's division
        states: Tensor = (self.grams(ngrams) * weight[..., None]).sum(dim=1)
        return states

    def inputs(self, texts: Sequence[Windows]) -> Tensor:
        indices, values = [], []
        for row, text in enumerate(texts):
            for ids in torch.tensor(text[:, None]).long():
                ngrams, weight = (x.flatten() for x in self._weights(ids, torch.ones_like(ids)))
                indices.append(torch.stack([torch.full_like(ngrams, row), ngrams]))
                values.append(weight / len(text))
        shape = len(texts), self.config.buckets
        return torch.sparse_coo_tensor(
            torch.cat(indices, dim=1), torch.cat(values), shape, check_invariants=True
        ).coalesce()

    def set_matrix(self, matrix: Tensor) -> None:
        self.grams.load_state_dict({"weight": matrix})

    def _weights(self, ids: Tensor, padding_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the n-grams as `buckets` does, and each occurrence's share of its TF-IDF."""
        ngrams, is_complete = self.buckets(ids, padding_mask)
        count, idf = _occurrences(ngrams), self.idf.gather(0, ngrams.flatten()).view_as(ngrams)
        tfidf = (1 + count.log()) * idf * is_complete  # sublinear TF
        norm = (tfidf.square() / count).sum(dim=(1, 2), keepdim=True).clamp(min=1e-6).sqrt()
        return ngrams, tfidf / count / norm

    def buckets(self, ids: Tensor, padding_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Hash the n-grams that start at each token, and mark those that end before the padding.

        Both results are `[windows, n-gram lengths, tokens]`. An incomplete n-gram gets bucket 0.
        """
        codes = (ids + 1) * padding_mask  # 0 at padding
        ngrams, is_complete = [], []
        hashes = codes
        for _ in range(self.config.max_ngram - 1):
            codes = F.pad(codes[:, 1:], (0, 1))
            hashes = (hashes * _HASH_BASE + codes) % _HASH_MODULUS
            ngrams.append(torch.where(codes > 0, 1 + hashes % (self.config.buckets - 1), 0))
            is_complete.append(codes > 0)
        return torch.stack(ngrams, dim=1), torch.stack(is_complete, dim=1)


def _occurrences(values: Tensor) -> Tensor:
    """Count how often each value occurs along the last axis, by numbering the runs once sorted."""
    ranked, order = values.sort(dim=-1)
    runs = (ranked != F.pad(ranked[..., :-1], (1, 0), value=-1)).cumsum(dim=-1) - 1
    zeros = torch.zeros_like(values, dtype=torch.float32)
    counts = zeros.scatter_add(-1, runs, torch.ones_like(zeros)).gather(-1, runs)
    return zeros.scatter(-1, order, counts)


def tfidf_backbone(request: BackboneRequest) -> Backbone:
    """Build an untrained backbone, with its vocabulary and its IDF from the request's texts."""
    width = request.num_labels if request.is_small else min(request.num_labels, _MAX_WIDTH)
    config = TfIdfArchitecture(width=width).overridden(request.overrides)
    return _backbone(request.texts, config, _MIN_TEXTS)


def random_projection(texts: Sequence[str]) -> Backbone:
    """Build a backbone whose vectors keep the cosines between TF-IDF vectors, with no training."""
    backbone = _backbone(texts, TfIdfArchitecture(width=512, buckets=2**15), min_texts=1)
    for weights in backbone.encoder.parameters():
        nn.init.normal_(weights)
    return backbone


def _backbone(texts: Sequence[str], config: TfIdfArchitecture, min_texts: int) -> Backbone:
    texts = texts[:: 1 + len(texts) // _MAX_IDF_TEXTS]
    tokenizer = _character_tokenizer(texts, min_texts)
    texts = list({text_key(text): text for text in texts}.values())
    encoder, document_counts = TfIdfEncoder(config), torch.zeros(config.buckets)
    windows = [text[0] for text in Windower(tokenizer, _WINDOW)(texts)]
    for start in range(0, len(windows), _IDF_BATCH_SIZE):
        ids, padding_mask = pad_windows(windows[start : start + _IDF_BATCH_SIZE])
        ngrams, _ = encoder.buckets(torch.tensor(ids), torch.tensor(padding_mask))
        # Offset each text's buckets, so that `unique` keeps an n-gram once for each text.
        offsets = torch.arange(len(ngrams))[:, None, None] * config.buckets
        present = torch.unique(ngrams + offsets) % config.buckets
        document_counts += present.bincount(minlength=config.buckets)
    smoothed_idf = 1 + ((1 + len(windows)) / (1 + document_counts)).log()
    encoder.idf.copy_(smoothed_idf * (document_counts >= min_texts))
    return Backbone(
        "tfidf",
        config,
        encoder,
        tokenizer,
        pretrained=False,
        lr=_LR,
        window=_WINDOW,
        max_window=_WINDOW,
        regularization=Regularization(weight_decay=0.01, ema_epochs=1, word_dropout=0),
    )


def _character_tokenizer(texts: Sequence[str], min_texts: int) -> Tokenizer:
    """Build a lower-casing character tokenizer, to which all long numbers are the same.

    It adds a space at each end, so that the first and last words have boundaries like the others.
    """
    collapse_spaces = normalizers.Replace(Regex(r"\s+"), " ")
    numbers = Regex(rf"\p{{Nd}}{{{LONG_NUMBER_DIGITS},}}")
    hide_numbers = normalizers.Replace(numbers, "0" * LONG_NUMBER_DIGITS)
    normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Lowercase(), collapse_spaces, hide_numbers]
    )
    common = ranked_tokens(texts, normalizer.normalize_str, _MAX_CHARACTERS, min_texts)
    characters = dict.fromkeys([UNKNOWN, " ", *common])
    vocabulary = {char: index for index, char in enumerate(characters)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token=UNKNOWN))
    tokenizer.normalizer = normalizer
    tokenizer.post_processor = processors.TemplateProcessing(
        "edge $A edge", special_tokens=[{"id": "edge", "ids": [1], "tokens": [" "]}]
    )
    return tokenizer
