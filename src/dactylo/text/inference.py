"""Inference with ONNX Runtime: from texts to the calibrated scores of a model or an ensemble.

The graph's `attention_mask` is the padding mask: 1 at real tokens and 0 at padding.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tokenizers import Tokenizer

from dactylo.errors import DactyloError, require_file
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.data.windows import Ids, Windower, Windows, chunk_texts, run_in_batches
from dactylo.text.labels import label_key

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("logits", "relevance")

_BATCH_TOKENS = 256
"""Larger batches are no faster, as they fall out of the processor's cache."""
_MAX_PADDING = 12
"""This many tokens of padding cost as much as running one more batch."""
_MAX_SCORES_PER_CHUNK = 500_000
"""A limit on texts times labels, which bounds the memory of a model with many labels."""


class Network:
    """Runs an ONNX graph on windows of tokens.

    Each core runs whole batches, which is faster than splitting each batch across the cores.
    """

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph, threads=1)

    def __call__(self, texts: Sequence[Windows]) -> Matrix:
        """Return the logits, `[texts, labels]`."""
        if sum(text.size for text in texts) <= _BATCH_TOKENS:  # threads would only cost time
            return run_in_batches(texts, self._forward, _BATCH_TOKENS, max_padding=_MAX_PADDING)
        pool = ThreadPoolExecutor(_core_count())
        try:
            return run_in_batches(texts, self._forward, _BATCH_TOKENS, pool.map, _MAX_PADDING)
        finally:
            pool.shutdown(cancel_futures=True)

    def _forward(self, ids: Ids, padding_mask: Ids) -> Sequence[Matrix]:
        inputs = dict(zip(INPUTS, (ids, padding_mask), strict=True))
        outputs: list[Matrix] = self._session.run(OUTPUTS, inputs)
        return outputs


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def load_windower(folder: ModelFolder, window: int) -> Windower:
    require_file(folder.tokenizer)
    try:
        return Windower(Tokenizer.from_buffer(folder.tokenizer.read_bytes()), window)
    except ValueError as error:
        raise DactyloError(f"{folder.tokenizer} is damaged. Copy or train it again.") from error


class Scorer:
    """Averages its members' calibrated scores. A single model is an ensemble of one."""

    def __init__(self, manifest: ClassifierManifest, members: Sequence[ModelFolder]) -> None:
        self.manifest = manifest
        self._members = [_Member(folder, manifest) for folder in members]

    @classmethod
    def load(cls, folder: ModelFolder) -> "Scorer":
        manifest = folder.read(ClassifierManifest)
        if not manifest.members:
            manifest = folder.read(TextManifest)
        return cls(manifest, member_folders(folder))

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """Return the scores, `[texts, labels]`. A repeated text is run only once."""
        indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        scores: Matrix = np.mean([member(list(indices)) for member in self._members], axis=0)
        return scores[[indices[text] for text in texts]]

    def chunks(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """Group texts into chunks that can each be scored in little memory."""
        return chunk_texts(texts, max(1, _MAX_SCORES_PER_CHUNK // len(self.manifest.labels)))


class _Member:
    """One model, which returns its scores in the order of the ensemble's labels."""

    def __init__(self, folder: ModelFolder, ensemble: DecisionRule) -> None:
        self._manifest = folder.read(TextManifest)
        self._windower = load_windower(folder, self._manifest.window)
        require_file(folder.graph)
        try:
            self._network = Network(folder.graph.read_bytes())
            num_labels = self._network(self._windower(["a"])).shape[1]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        if num_labels != len(self._manifest.labels):
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")
        indices = {label_key(label): index for index, label in enumerate(self._manifest.labels)}
        if indices.keys() != set(map(label_key, ensemble.labels)):
            raise DactyloError(f"{folder.path} does not have its ensemble's labels.")
        self._order = [indices[label_key(label)] for label in ensemble.labels]

    def __call__(self, texts: Sequence[str]) -> Matrix:
        return self._manifest.scores(self._network(self._windower(texts)))[:, self._order]
