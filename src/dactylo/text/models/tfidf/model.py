"""The `tfidf` backbone: a linear model on TF-IDF of character n-grams.

It is written as an `Encoder`, so that it trains and exports like every other backbone.
`padding_mask` is 1 at real tokens and 0 at padding.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, processors
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.text.data.windows import Windower, clean_text, pad_windows
from dactylo.text.models.base import Backbone, Regularization
from dactylo.text.models.model import Encoder
from dactylo.text.models.tfidf.config import TfIdfArchitecture
from dactylo.text.models.word_vocabulary import UNKNOWN

_WINDOW = 512
_LR = 0.003
_MAX_WIDTH = 32
"""The rank of the linear model, in a task with more labels than this."""
_MAX_CHARACTERS = 5000
"""The size of the vocabulary."""
_MAX_IDF_TEXTS = 50_000
"""The size of the sample from which the vocabulary and the IDF are computed."""
_IDF_BATCH_SIZE = 256

# The rolling hash of n-grams. Trained weights depend on it.
_HASH_BASE = 1_000_003
_HASH_MODULUS = 2**31 - 1


class TfIdfEncoder(Encoder):
    """An encoder whose states, once mean-pooled, are the window's TF-IDF vector times a matrix."""

    idf: Tensor

    def __init__(self, config: TfIdfArchitecture) -> None:
        super().__init__()
        self.config, self.width = config, config.width
        self.grams = nn.Embedding(config.buckets, config.width)
        nn.init.zeros_(self.grams.weight)
        self.register_buffer("idf", torch.ones(config.buckets))

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        ngrams, is_complete = self.buckets(ids, padding_mask)
        count = (ngrams[..., None] == ngrams[..., None, :]).sum(dim=-1).float()
        tfidf = (1 + count.log()) * self.idf[ngrams] * is_complete  # sublinear TF
        norm = (tfidf.square() / count).sum(dim=(1, 2), keepdim=True).clamp(min=1e-6).sqrt()
        # Split each n-gram's value among its occurrences, and cancel mean pooling's division.
        weight = tfidf / count / norm * padding_mask.sum(dim=1)[:, None, None]
        states: Tensor = (self.grams(ngrams) * weight[..., None]).sum(dim=1)
        return states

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


def tfidf_backbone(texts: Sequence[str], num_labels: int) -> Backbone:
    """Build an untrained backbone, with its vocabulary and its IDF from `texts`."""
    return _backbone(texts, TfIdfArchitecture(width=min(num_labels, _MAX_WIDTH)))


def random_projection(texts: Sequence[str]) -> Backbone:
    """Build a backbone whose vectors keep the cosines between TF-IDF vectors, with no training."""
    backbone = _backbone(texts, TfIdfArchitecture(width=512, buckets=2**15))
    for weights in backbone.encoder.parameters():
        nn.init.normal_(weights)
    return backbone


def _backbone(texts: Sequence[str], config: TfIdfArchitecture) -> Backbone:
    texts = texts[:: 1 + len(texts) // _MAX_IDF_TEXTS]
    tokenizer = _character_tokenizer(texts)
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
    encoder.idf.copy_(smoothed_idf * (document_counts > 0))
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


def _character_tokenizer(texts: Sequence[str]) -> Tokenizer:
    """Build a lower-casing character tokenizer.

    It adds a space at each end, so that the first and last words have boundaries like the others.
    """
    collapse_spaces = normalizers.Replace(Regex(r"\s+"), " ")
    normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Lowercase(), collapse_spaces]
    )
    counts = Counter(char for text in texts for char in normalizer.normalize_str(clean_text(text)))
    common = [char for char, _ in counts.most_common(_MAX_CHARACTERS)]
    characters = dict.fromkeys([UNKNOWN, " ", *common])
    vocabulary = {char: index for index, char in enumerate(characters)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token=UNKNOWN))
    tokenizer.normalizer = normalizer
    tokenizer.post_processor = processors.TemplateProcessing(
        "edge $A edge", special_tokens=[{"id": "edge", "ids": [1], "tokens": [" "]}]
    )
    return tokenizer
