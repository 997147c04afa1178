"""Inference with ONNX Runtime: from texts to the calibrated scores of a model or an ensemble.

The graph's `attention_mask` is the padding mask: 1 at real tokens and 0 at padding.
"""

import hashlib
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import partial
from itertools import count
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np
from tokenizers import Tokenizer

from dactylo.errors import DactyloError, arg, first_sentence, require_file
from dactylo.modeldir import ModelFolder
from dactylo.progress import cancel_event
from dactylo.runtime import Session, available_cores, uses_cuda
from dactylo.tables.cells import BLOCK_ROWS, chunked
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.data.windows import Ids, WindowedTexts, Windower, Windows, run_in_batches
from dactylo.text.decide import (
    Decider,
    DecidingOptions,
    DecisionRule,
    Matrix,
    Scored,
    to_familiarity,
    typicality,
)
from dactylo.text.labels import label_finder, label_key
from dactylo.text.models.base import Architecture

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("logits", "relevance", "similarity")
"""A model that has no class centroids lacks the last."""

_MAX_PADDING_SHARE = 0.05
"""This share of a batch's tokens as padding costs as much as running one more batch."""
_LIGHT_BATCH_TOKENS = 2048
"""A network with batches this large takes little longer over a text than the rest of the work."""
_CUDA_BATCH_TOKENS = 8192
"""A GPU pays for the launch of each kernel, whatever the size of the batch."""
_CHUNK_TEXTS_PER_BATCH_TOKEN = 8
"""A chunk is then about a hundred batches of short texts, which is enough to sort by length."""
_MAX_SCORES_PER_CHUNK = 500_000
"""A limit on texts times labels, which bounds the memory of a model with many labels."""


class Outputs(NamedTuple):
    """A network's outputs, pooled over each text's windows."""

    logits: Matrix
    """`[texts, labels]`."""
    similarity: Matrix | None
    """`[texts]`: the cosine to the nearest class centroid."""


class Network:
    """Runs an ONNX graph on windows of tokens.

    Each core runs whole batches, which is faster than splitting each batch across the cores. A GPU
    gets far larger ones.
    """

    def __init__(self, graph: bytes, architecture: Architecture, device: str = "cpu") -> None:
        self._arguments, self._on_cuda = (graph, architecture, device), uses_cuda(device)
        if self._on_cuda:
            from dactylo.exporting.quantize import for_cuda

            graph = for_cuda(graph)
        with _naming_the_gpu() if self._on_cuda else nullcontext():
            self._session = Session(graph, threads=1, on_cuda=self._on_cuda)
        self._batch_tokens = _CUDA_BATCH_TOKENS if self._on_cuda else architecture.batch_tokens
        share = _MAX_PADDING_SHARE if architecture.heeds_padding_mask else 0
        self._max_padding = share * self._batch_tokens
        self._outputs = OUTPUTS[: len(self._session.get_outputs())]
        self.has_similarity = self._outputs == OUTPUTS

    def __reduce__(self) -> tuple[type["Network"], tuple[bytes, Architecture, str]]:
        return Network, self._arguments  # a worker may have a GPU that this process lacks

    def __call__(self, texts: Sequence[Windows]) -> Outputs:
        values = self._run(texts)
        if self.has_similarity:
            return Outputs(values[:, :-1], values[:, -1])
        return Outputs(values, None)

    def _run(self, texts: Sequence[Windows]) -> Matrix:
        packed, tokens = WindowedTexts.of(texts), self._batch_tokens
        run = partial(run_in_batches, packed, self._forward, tokens, max_padding=self._max_padding)
        if self._on_cuda:
            with _naming_the_gpu():
                return run()
        # A light network leaves half of the cores to the chunks that are being tokenized.
        threads = available_cores() // (2 if tokens >= _LIGHT_BATCH_TOKENS else 1)
        if packed.ids.size <= tokens or threads <= 1:  # threads would only cost time
            return run()
        pool = ThreadPoolExecutor(threads)
        try:
            return run(mapper=pool.map)
        finally:
            pool.shutdown(cancel_futures=True)

    def _forward(self, ids: Ids, padding_mask: Ids) -> Sequence[Matrix]:
        inputs = dict(zip(INPUTS, (ids, padding_mask), strict=True))
        logits, relevance, *similarity = self._session.run(self._outputs, inputs)
        return np.column_stack([logits, *similarity]), relevance


@contextmanager
def _naming_the_gpu() -> Iterator[None]:
    try:
        yield
    except DactyloError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise DactyloError(
            f"The GPU failed ({first_sentence(error)}). Free its memory, or use "
            f"{arg('device', 'cpu')}."
        ) from error


def load_windower(folder: ModelFolder, window: int) -> Windower:
    require_file(folder.tokenizer)
    try:
        return Windower(Tokenizer.from_buffer(folder.tokenizer.read_bytes()), window)
    except ValueError as error:
        raise DactyloError(f"{folder.tokenizer} is damaged. Copy or train it again.") from error


def label_order(member: DecisionRule, ensemble: DecisionRule) -> list[int]:
    """Return where each of an ensemble's labels is among a member's."""
    indices = {label: index for index, label in enumerate(member.labels)}
    return [indices[own] for own in map(label_finder(member.labels), ensemble.labels) if own]


class Scorer:
    """Averages its members' calibrated scores. A single model is an ensemble of one."""

    def __init__(
        self, manifest: ClassifierManifest, members: Sequence[ModelFolder], device: str = "cpu"
    ) -> None:
        self.manifest = manifest
        self._members = [_Member(folder, manifest, device) for folder in members]
        self.has_familiarity = all(member.has_familiarity for member in self._members)
        self.backbones = [member.backbone for member in self._members]
        self.chunk_size = min(
            _CHUNK_TEXTS_PER_BATCH_TOKEN * min(member.batch_tokens for member in self._members),
            BLOCK_ROWS,
            max(1, _MAX_SCORES_PER_CHUNK // len(manifest.labels)),
        )
        """The most texts to score at once."""
        self._is_from_scratch = all(member.is_from_scratch for member in self._members)

    @classmethod
    def load(cls, folder: ModelFolder, device: str = "cpu") -> "Scorer":
        manifest = folder.read(ClassifierManifest)
        if not manifest.members:
            manifest = folder.read(TextManifest)
        return cls(manifest, member_folders(folder), device)

    def __reduce__(self) -> tuple[Callable[[bytes, bytes], "Scorer"], tuple[bytes, bytes]]:
        state = pickle.dumps(vars(self))
        return _unpickle_once, (hashlib.sha256(state).digest(), state)

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """Return the scores, `[texts, labels]`."""
        return self.score(texts).scores

    def score(self, texts: Sequence[str]) -> Scored:
        """Return the scores and the familiarity. A repeated text is run only once."""
        if not texts:
            familiarity = np.zeros(0) if self.has_familiarity else None
            return Scored(np.zeros((0, len(self.manifest.labels))), familiarity)
        indices = dict(zip(distinct := list(dict.fromkeys(texts)), count()))
        rows = slice(None) if len(distinct) == len(texts) else [indices[text] for text in texts]
        scores, familiarities = zip(*(member(distinct) for member in self._members), strict=True)
        return Scored(
            _mean(scores)[rows], _mean(familiarities)[rows] if self.has_familiarity else None
        )

    def decider(self, options: DecidingOptions) -> Decider:
        """Return what applies `options` to this model's scores, or refuse them."""
        return Decider(self.manifest, options, self.has_familiarity, self._is_from_scratch)

    def chunks(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """Group texts into chunks that can each be scored in little memory."""
        return chunked(texts, self.chunk_size, len)


_MAX_UNPICKLED = 4
_unpickled: dict[bytes, Scorer] = {}


def _unpickle_once(digest: bytes, state: bytes) -> Scorer:
    """Keep the last few models, as a worker of Ray or Spark unpickles one for each task."""
    if not (scorer := _unpickled.pop(digest, None)):
        vars(scorer := object.__new__(Scorer)).update(pickle.loads(state))
    _unpickled[digest] = scorer
    for old in list(_unpickled)[:-_MAX_UNPICKLED]:
        _unpickled.pop(old, None)
    return scorer


def _mean(arrays: Sequence[Matrix]) -> Matrix:
    return arrays[0] if len(arrays) == 1 else np.mean(arrays, axis=0)


class _Member:
    """One model, which returns its scores in the order of the ensemble's labels."""

    def __init__(self, folder: ModelFolder, ensemble: DecisionRule, device: str) -> None:
        self._manifest = folder.read(TextManifest)
        self.backbone = self._manifest.backbone
        self.is_from_scratch = self._manifest.architecture.builds_vocabulary
        self.batch_tokens = self._manifest.architecture.batch_tokens
        self._windower = load_windower(folder, self._manifest.window)
        require_file(folder.graph)
        try:
            self._network = Network(folder.graph.read_bytes(), self._manifest.architecture, device)
            num_labels = self._network(self._windower(["a"])).logits.shape[1]
        except DactyloError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        if num_labels != len(self._manifest.labels):
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")
        if set(map(label_key, self._manifest.labels)) != set(map(label_key, ensemble.labels)):
            raise DactyloError(f"{folder.path} does not have its ensemble's labels.")
        self._order = label_order(self._manifest, ensemble)
        quantiles = self._manifest.familiarity_quantiles
        self.has_familiarity = bool(quantiles) and self._network.has_similarity

    def __call__(self, texts: Sequence[str]) -> Scored:
        logits, similarity = self._network(self._windower(texts))
        scores = self._manifest.scores(logits)
        scores = scores if self._order == sorted(self._order) else scores[:, self._order]
        if similarity is None or not self.has_familiarity:
            return Scored(scores)
        typicalities = typicality(self._manifest, similarity, scores)
        return Scored(scores, to_familiarity(typicalities, self._manifest.familiarity_quantiles))


T = TypeVar("T")
R = TypeVar("R")

_WORKERS = 3
"""One chunk is tokenized while others are in the network, which has threads of its own."""


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Generator[tuple[T, R], None, None]:
    """Yield each item with `function(item)`, in order, and work only a few items ahead.

    Closing the generator stops the work at its next `raise_if_cancelled`.
    """
    stop, pool = Event(), ThreadPoolExecutor(_WORKERS)
    pending: deque[tuple[T, Future[R]]] = deque()

    def work(item: T) -> R:
        cancel_event.set(stop)
        return function(item)

    def oldest() -> tuple[T, R]:
        item, future = pending.popleft()
        return item, future.result()

    try:
        for item in items:
            pending.append((item, pool.submit(copy_context().run, work, item)))
            if len(pending) > _WORKERS:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


_MAX_TEXTS = 4096
_MAX_SECONDS = 5
_FIRST_BATCH_SIZE = 128


def texts_per_second(model: Scorer, texts: Sequence[str]) -> float:
    """Time a model on an evenly spaced sample, as the texts may be sorted by label."""
    texts = list(dict.fromkeys(texts[:: 1 + len(texts) // _MAX_TEXTS]))
    started, done = time.perf_counter(), 0
    # The batches double in size: a fast model needs large ones, and a slow one must stop in time.
    stride = 2 ** (len(texts) // _FIRST_BATCH_SIZE).bit_length()
    batches = [texts[::stride]]
    while stride > 1:
        batches.append(texts[stride // 2 :: stride])
        stride //= 2
    for batch in batches:
        done += len(model(batch))
        if time.perf_counter() - started > _MAX_SECONDS / 2:
            break
    return done / (time.perf_counter() - started)
