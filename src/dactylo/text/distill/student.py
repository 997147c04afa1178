"""A student while it trains: its vocabulary, its network, and its loss (Hinton et al., 2015).

Every student has a WordPiece tokenizer of its own, whatever its teacher's is. So its size does not
grow with a multilingual teacher, and an ensemble's members need not share a tokenizer.
"""

import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.migrations import rare_vocabulary
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.distill.teacher import TeacherTargets
from dactylo.text.models.base import Regularization
from dactylo.text.models.model import TextModel
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.text.models.student.model import StudentEncoder
from dactylo.text.models.word_vocabulary import UNKNOWN, count_tokens, split_words
from dactylo.text.train.fine_tune import Batch, TextTask
from dactylo.text.train.head import log_loss
from dactylo.training.config import TrainingOptions
from dactylo.training.run import Identity
from dactylo.training.task import Loss

MAX_TOKENS = 28_000
"""With more, a student would not fit in 5 MB."""
CONTINUATION = "##"
"""Starts a token that goes on with a word."""

_ASCII = string.ascii_lowercase + string.digits + string.punctuation
_MAX_WORDS = 18_000
_MAX_CHARACTERS = 6000
_MAX_WORD_LENGTH = 24
"""Longer runs without a space, as in Thai, are cut. WordPiece's time grows with their square."""
_MAX_TEXTS = 100_000
"""The size of the sample in which words are counted."""


def student_tokenizer(
    texts: Sequence[str], teachers: Sequence[Tokenizer], has_rare_words: bool = False
) -> Tokenizer:
    """Build a tokenizer for texts like these. Id 0 is the unknown token.

    `has_rare_words` is for a resumed run whose stored plan says so.
    """
    splitter = _wordpiece([UNKNOWN])
    split, texts = partial(split_words, splitter), texts[:: 1 + len(texts) // _MAX_TEXTS]
    words = _shared_tokens(texts, split)[:_MAX_WORDS]
    letters = [*_shared_tokens(texts, lambda text: "".join(split(text))), *_ASCII]

    # The teacher's tokens cover words that these texts lack. Only those of their scripts can help.
    public = [token for teacher in teachers for token in _tokens_of(teacher, splitter)]
    known, scripts = set(letters), set(map(_script, letters))
    letters += [word for _, word in public if len(word) == 1 and _script(word) in scripts]
    if has_rare_words:
        words, letters, known = rare_vocabulary(count_tokens(texts, split)[0])
    alphabet = list(dict.fromkeys(letters))[:_MAX_CHARACTERS]
    inherited = (prefix + word for prefix, word in public if known.issuperset(word))
    inner = (
        CONTINUATION + letter for letter in alphabet if len(split_words(splitter, letter * 2)) == 1
    )
    tokens = dict.fromkeys(chain([UNKNOWN], alphabet, inner, words, inherited))
    return _wordpiece(list(islice(tokens, MAX_TOKENS)))


def _shared_tokens(texts: Sequence[str], split: Callable[[str], Iterable[str]]) -> list[str]:
    counts, shared = count_tokens(texts, split)
    return [token for token, _ in counts.most_common() if token in shared]


def _script(letter: str) -> str:
    """Return the start of a character's name, such as LATIN or CJK."""
    return unicodedata.name(letter, "").partition(" ")[0]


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


POOLING = "first"
"""The encoder pools the tokens itself, and returns a single step."""

_EMBEDDING_STD = 0.3
_PADDING_STD = 0.1
"""For the channels beyond the teacher's own width, which start at random."""
_MAX_COMPONENTS = 384


def principal_components(vectors: Tensor) -> Tensor:
    """Rotate `[tokens, width]` so that the first channels vary the most, and drop the least."""
    vectors = F.normalize(vectors - vectors.mean(dim=0), dim=1)
    vectors -= vectors.mean(dim=0)
    axes: Tensor = torch.linalg.eigh(vectors.T @ vectors).eigenvectors.flip(1)
    return vectors @ axes[:, :_MAX_COMPONENTS]


class TrainingStudent(TextModel):
    """In training mode, its logits are followed by its guess at the teacher's vector.

    `tokens` is `principal_components` of the teacher's vector for each token alone.
    """

    def __init__(
        self, architecture: StudentArchitecture, num_labels: int, tokens: Tensor, teacher_width: int
    ) -> None:
        encoder = StudentEncoder(architecture)
        encoder.embeddings = _ProjectedEmbedding(tokens, architecture.embedding_width)
        super().__init__(encoder, POOLING, num_labels)
        self._architecture = architecture
        self.to_teacher = nn.Linear(encoder.width, teacher_width)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        features = self.features(input_ids, attention_mask)
        outputs = [self.head(features), *([self.to_teacher(features)] if self.training else [])]
        return torch.cat(outputs, dim=-1).float(), (features * self.query).sum(dim=-1)

    @torch.no_grad()
    def finished(self) -> TextModel:
        """Return the plain model that computes the same logits."""
        model = TextModel(StudentEncoder(self._architecture), POOLING, self.head.out_features)
        table = self.encoder.get_submodule("embeddings")(
            torch.arange(self._architecture.vocab_size)
        )
        weights = self.state_dict() | {"encoder.embeddings.weight": table}
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
        return model.eval()


class _ProjectedEmbedding(nn.Embedding):
    """Each token's own weights, plus a learned projection of the teacher's vector for it.

    The projection starts as PCA. As it learns, it also moves the tokens that no training text has.
    """

    vectors: Tensor

    def __init__(self, vectors: Tensor, width: int) -> None:
        super().__init__(len(vectors), width)
        scale = _EMBEDDING_STD / vectors[:, :width].std().clamp(min=1e-6)
        self.register_buffer("vectors", scale * vectors, persistent=False)
        self.vectors[0] = 0  # the unknown token
        self.projection = nn.Parameter(torch.eye(vectors.shape[1], width))
        with torch.no_grad():
            self.weight *= _PADDING_STD * (torch.arange(width) >= vectors.shape[1])

    def forward(self, ids: Tensor) -> Tensor:
        if not ids.is_cpu:  # finding the distinct ids would wait for the device
            return self._embed(ids)
        distinct, positions = torch.unique(ids, return_inverse=True)
        return F.embedding(positions, self._embed(distinct))

    def _embed(self, ids: Tensor) -> Tensor:
        return super().forward(ids) + self.vectors[ids] @ self.projection


_TEMPERATURE = 1.5
"""Softens both models' scores, so that the student also learns which wrong labels are close."""
_LABEL_SHARE = 0.3
"""The share of a labelled row's loss that is on its own label."""
_VECTOR_WEIGHT = 10
"""The weight of the cosine distance to the teacher's vector, which says more than its scores."""
_FULL_VECTOR_WIDTH = 128
"""A narrower vector says little more, and gets a smaller weight."""
_MIN_SCORE = 1e-6
_REGULARIZATION = Regularization(weight_decay=0.01, ema_epochs=0, word_dropout=0.1)


class _Targets(NamedTuple):
    truth: Tensor
    """`[texts, labels]`: multi-hot labels."""
    soft: Tensor
    """`[texts, labels]`: the teacher's scores at `_TEMPERATURE`."""
    vectors: Tensor
    """`[texts, the teacher's width]`."""
    label_share: Tensor
    """`[texts]`: 0 for a text without a label, and 1 for one that the teacher has not scored."""


class DistillationTask(TextTask):
    # The teacher's scores keep a student from overfitting, and few rows would choose badly.
    keep_last_epoch = True

    def __init__(
        self,
        model: TrainingStudent,
        data: TrainingData,
        windower: Windower,
        options: TrainingOptions,
        identity: Identity,
        teacher: TeacherTargets,
    ) -> None:
        super().__init__(
            model, _REGULARIZATION, data, windower, options, identity, added=teacher.added
        )
        self._teacher = teacher

    def _targets(self, rows: Sequence[int]) -> _Targets:
        indices = self._teacher.rows[rows]
        scores = torch.from_numpy(self._teacher.scores[indices])
        if self._data.rule.multi_label:
            soft = (scores.logit(_MIN_SCORE) / _TEMPERATURE).sigmoid()
        else:
            soft = (scores.clamp(min=_MIN_SCORE).log() / _TEMPERATURE).softmax(dim=1)
        is_labelled = np.less(rows, len(self._data.train))
        share = np.where(indices < 0, 1, _LABEL_SHARE * is_labelled).astype(np.float32)
        vectors = torch.from_numpy(self._teacher.vectors[indices]).float()
        return _Targets(super()._targets(rows), soft, vectors, torch.from_numpy(share))

    def _training_loss(self, outputs: Tensor, batch: Batch) -> Loss:
        rule, (truth, soft, vectors, label_share) = self._data.rule, batch.targets
        logits, guesses = outputs.tensor_split([len(rule.labels)], dim=1)
        labelled = log_loss(rule, logits, truth, label_share)
        # The softened loss has gradients that are smaller by the temperature's square.
        softened = _TEMPERATURE**2 * log_loss(rule, logits / _TEMPERATURE, soft, 1 - label_share)
        distance = ((1 - F.cosine_similarity(guesses, vectors)) * (label_share < 1)).sum()
        weight = _VECTOR_WEIGHT * min(1, vectors.shape[1] / _FULL_VECTOR_WIDTH)
        return Loss.of((labelled + softened + weight * distance, len(logits)))
