"""The `tfidf` backbone: a linear model on TF-IDF of character n-grams.

It is an encoder like any other, so that it trains, exports and ships as they do.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, processors
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.text.data.windows import Windower, clean_text, pad_windows
from dactylo.text.models.model import Backbone, Encoder, Regularization
from dactylo.text.models.tfidf.config import TfIdfArchitecture
from dactylo.text.models.word_vocabulary import UNKNOWN

_WINDOW, _CHARACTERS, _SURVEYED = 512, 5000, 50_000
_PRIME = 2**31 - 1


class TfIdfEncoder(Encoder):
    """The mean of a window's states is its TF-IDF vector times a matrix."""

    idf: Tensor

    def __init__(self, config: TfIdfArchitecture) -> None:
        super().__init__()
        self.config, self.width = config, config.width
        self.grams = nn.Embedding(config.buckets, config.width)
        nn.init.zeros_(self.grams.weight)
        self.register_buffer("idf", torch.ones(config.buckets))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        grams, padding_mask = self.buckets(ids, mask)
        count = (grams[..., None] == grams[..., None, :]).sum(dim=-1).float()
        value = (1 + count.log()) * self.idf[grams] * padding_mask
        norm = (value.square() / count).sum(dim=(1, 2), keepdim=True).clamp(min=1e-6).sqrt()
        # An n-gram's value is shared among its places.
        weight = value / count / norm * mask.sum(dim=1)[:, None, None]
        states: Tensor = (self.grams(grams) * weight[..., None]).sum(dim=1)
        return states

    def buckets(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The n-grams from each place, and which are real: `[windows, lengths, tokens]`."""
        codes, grams, padding_mask = (ids + 1) * mask, [], []
        running = codes
        for _ in range(self.config.max_ngram - 1):
            codes = F.pad(codes[:, 1:], (0, 1))
            running = (running * 1_000_003 + codes) % _PRIME
            grams.append(torch.where(codes > 0, 1 + running % (self.config.buckets - 1), 0))
            padding_mask.append(codes > 0)
        return torch.stack(grams, dim=1), torch.stack(padding_mask, dim=1)


def tfidf_backbone(texts: Sequence[str], classes: int) -> Backbone:
    texts = texts[:: 1 + len(texts) // _SURVEYED]
    config, tokenizer = TfIdfArchitecture(width=min(classes, 32)), _character_tokenizer(texts)
    encoder, seen = TfIdfEncoder(config), torch.zeros(config.buckets)
    windows = [text[0] for text in Windower(tokenizer, _WINDOW)(texts)]
    for start in range(0, len(windows), 256):
        grams, _ = encoder.buckets(*map(torch.tensor, pad_windows(windows[start : start + 256])))
        rows = torch.arange(len(grams))[:, None, None] * config.buckets
        seen += (torch.unique(grams + rows) % config.buckets).bincount(minlength=config.buckets)
    encoder.idf.copy_((1 + ((1 + len(windows)) / (1 + seen)).log()) * (seen > 0))
    return Backbone(
        "tfidf",
        config,
        encoder,
        tokenizer,
        pretrained=False,
        lr=0.003,
        window=_WINDOW,
        max_window=_WINDOW,
        regularization=Regularization(0.01, 1, 0),
    )


def _character_tokenizer(texts: Sequence[str]) -> Tokenizer:
    """Lower case, with a space at each end, so that n-grams can mark where every word does."""
    spaced = normalizers.Replace(Regex(r"\s+"), " ")
    rules = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase(), spaced])
    counts = Counter(char for text in texts for char in rules.normalize_str(clean_text(text)))
    characters = dict.fromkeys([UNKNOWN, " ", *(c for c, _ in counts.most_common(_CHARACTERS))])
    vocabulary = {char: at for at, char in enumerate(characters)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token=UNKNOWN))
    tokenizer.normalizer = rules
    tokenizer.post_processor = processors.TemplateProcessing(
        "edge $A edge", special_tokens=[{"id": "edge", "ids": [1], "tokens": [" "]}]
    )
    return tokenizer
