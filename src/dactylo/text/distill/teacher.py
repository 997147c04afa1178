"""What a student learns from: the teacher's scores and vectors, for real and synthetic texts.

On a CPU both come from the ONNX graph, which is faster than torch, and which a slim folder has too.

A teacher knows far more than its training rows show. Variants of those rows ask it about words and
phrasings that they lack.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F

from dactylo.errors import logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.progress import with_progress
from dactylo.tables.cells import chunked
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.data.examples import Example
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windows, clean_text
from dactylo.text.decide import Matrix
from dactylo.text.inference import Network, label_order, load_windower
from dactylo.text.models.model import TextModel
from dactylo.text.models.word_vocabulary import tokens_by_id
from dactylo.text.network import load_model
from dactylo.text.train.features import on_device, predict
from dactylo.training.devices import CPU, DeviceChoice, call_on, is_cuda

_CHUNK_TEXTS = 1024
"""The texts that are scored between two checks of the time."""


class TeacherOutputs(NamedTuple):
    examples: list[Example]
    """The texts, with the labels that the teacher gives them."""
    scores: Matrix
    """`[texts, labels]`: calibrated probabilities."""
    vectors: Matrix
    """`[texts, width]`, in float16: a unit vector from each of an ensemble's members, joined."""


class Teacher:
    """A model or an ensemble that is known to load."""

    def __init__(self, folder: ModelFolder, shares_rare_words: bool = False) -> None:
        self._rule = folder.read(ClassifierManifest)
        self._members = [_Member(each, self._rule) for each in member_folders(folder)]
        self.tokenizers = [
            x.windower.tokenizer for x in self._members if shares_rare_words or not x.has_rare_words
        ]
        """Those whose tokens a student may take."""
        self.width = self._outputs(["a"]).vectors.shape[1]

    def __call__(self, texts: Sequence[str], deadline: float = math.inf) -> TeacherOutputs:
        """Run on texts in their order, and leave out the rest once the clock passes `deadline`."""
        examples: list[Example] = []
        scores = np.empty((len(texts), len(self._rule.labels)), np.float32)
        vectors = np.empty((len(texts), self.width), np.float16)
        with closing(with_progress(texts, len(texts), "Running the teacher")) as shown:
            for chunk in chunked(shown, _CHUNK_TEXTS, len):
                rows = slice(len(examples), len(examples) + len(chunk))
                labelled, scores[rows], vectors[rows] = self._outputs(chunk)
                examples += labelled
                if time.monotonic() > deadline:
                    break
        return TeacherOutputs(examples, scores[: len(examples)], vectors[: len(examples)])

    @contextmanager
    def on_device(self, choice: DeviceChoice) -> Iterator[None]:
        """Run on a GPU or a TPU, if that is the choice, until the block ends."""
        with ExitStack() as stack:
            for member in self._members if choice.device != CPU else ():
                stack.enter_context(member.on_device(choice))
            yield

    def _outputs(self, texts: Sequence[str]) -> TeacherOutputs:
        each_scores, vectors = zip(*(member(texts) for member in self._members), strict=True)
        scores, rule = np.mean(each_scores, axis=0), self._rule
        labels = map(tuple, rule.names(rule.choose(scores)))
        return TeacherOutputs(list(map(Example, texts, labels)), scores, np.hstack(vectors))


_Run = Callable[[Sequence[Windows]], Matrix]
"""Maps texts to their logits, followed by their features."""


class _Member:
    def __init__(self, folder: ModelFolder, ensemble: ClassifierManifest) -> None:
        self._folder, self._manifest = folder, (manifest := folder.read(TextManifest))
        self._order, self.has_rare_words = label_order(manifest, ensemble), manifest.has_rare_words
        self._run = self._by_graph("cpu")
        self.windower = load_windower(folder, manifest.window)

    def __call__(self, texts: Sequence[str]) -> tuple[Matrix, Matrix]:
        logits, vectors = np.hsplit(self._run(self.windower(texts)), [len(self._order)])
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
        return self._manifest.scores(logits)[:, self._order], vectors / lengths

    @contextmanager
    def on_device(self, choice: DeviceChoice) -> Iterator[None]:
        on_cpu = self._run
        if self._folder.weights.is_file():
            with on_device(model := load_model(self._folder), self.windower, choice) as device:
                self._run = self._by_torch(model, device)
                yield
        else:  # a slim folder has only its graph, for which ONNX Runtime may have a CUDA provider
            self._run = self._by_graph("auto") if is_cuda(choice.device) else on_cpu
            yield
        self._run = on_cpu

    def _by_graph(self, device: str) -> _Run:
        graph = _with_features(self._folder.graph.read_bytes())
        network = Network(graph, self._manifest.architecture, device)
        return lambda texts: network(texts).logits

    def _by_torch(self, model: TextModel, device: torch.device) -> _Run:
        def forward(ids: Tensor, padding_mask: Tensor) -> tuple[Tensor, Tensor]:
            features = model.features(ids, padding_mask)
            return torch.cat([model.head(features), features], dim=1), features @ model.query

        network, pads = partial(call_on, device, forward), model.encoder.heeds_padding_mask
        return partial(predict, network, device=device, window=self.windower.window, pads=pads)


def _with_features(graph: bytes) -> bytes:
    """Make a graph's `logits` return the logits and then the features."""
    model = onnx.load_from_string(graph)
    producers = {name: node for node in model.graph.node for name in node.output}
    # In every precision, `relevance` is a sum over the product of the features and a query.
    features = producers[producers["relevance"].input[0]].input[0]
    producers["logits"].output[0] = "head.logits"
    joined = onnx.helper.make_node("Concat", ["head.logits", features], ["logits"], axis=1)
    model.graph.node.append(joined)
    for value in (*model.graph.output, *model.graph.value_info):
        if value.name == "logits":
            value.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


_MAX_VALUES = 200_000_000
"""A limit on the numbers in all the teacher's scores and vectors, which bounds their memory."""

Synthesize = Callable[[Sequence[str], Matrix], list[str]]
"""Takes texts and the teacher's scores for them, and makes variants of the texts."""


class TeacherTargets(NamedTuple):
    """The teacher's outputs for the labelled rows and then for the `added` ones."""

    added: list[Example]
    """The unlabelled texts and then `synthetic` more, with the teacher's labels."""
    synthetic: int
    rows: np.ndarray
    """Each text's row in the matrices, or -1 for a labelled row that was not scored in time."""
    scores: Matrix
    """`[scored texts, labels]`."""
    vectors: Matrix
    """`[scored texts, width]`, centred."""


def teacher_targets(
    teacher: Teacher, data: TrainingData, synthesize: Synthesize, seed: int, deadline: float
) -> TeacherTargets:
    """Score the labelled rows, the unlabelled texts and then synthetic ones, until `deadline`."""
    order = np.random.default_rng(seed).permutation(len(data.train))  # they are sorted by label
    texts = [data.train[row].text for row in order] + data.unlabelled
    most = _MAX_VALUES // (len(data.rule.labels) + teacher.width)
    logger.info(f"The teacher scores {pluralize(len(texts), 'text')}.")
    real = teacher(texts[:most], deadline)
    scored = len(real.examples)

    variants: list[str] = []
    if scored < len(texts):
        logger.warning(
            f"There was {'memory' if scored == most else 'time'} for the teacher to score only "
            f"{scored:,} of them. Of the others, the student learns from the labelled ones alone."
        )
    elif scored < most and time.monotonic() < deadline:
        variants = synthesize(texts, real.scores)[: most - scored]
        logger.info(f"It also scores up to {pluralize(len(variants), 'synthetic variant')}.")
    synthetic = teacher(variants, deadline)

    added, ranks = real.examples[len(order) :] + synthetic.examples, order.argsort()
    rows = np.append(np.where(ranks < scored, ranks, -1), len(order) + np.arange(len(added)))
    vectors = np.concatenate([real.vectors, synthetic.vectors])
    vectors -= vectors.mean(axis=0, dtype=np.float32)
    scores = np.concatenate([real.scores, synthetic.scores])
    return TeacherTargets(added, len(synthetic.examples), rows, scores, vectors)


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
