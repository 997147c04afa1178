"""A text model's ONNX graph, run on texts."""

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
_SPARE_TOKENS = 12
"""So much padding costs what one more batch does."""


class Network:
    """Windows in, logits out. Each core takes whole batches, which beats sharing out each one."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph, threads=1)

    def __call__(self, texts: Sequence[Windows]) -> Matrix:
        """`[texts, labels]`."""
        if sum(text.size for text in texts) <= _BATCH_TOKENS:  # threads would only cost time
            return run_in_batches(texts, self._forward, _BATCH_TOKENS, spare=_SPARE_TOKENS)
        pool = ThreadPoolExecutor(_cores())
        try:
            return run_in_batches(texts, self._forward, _BATCH_TOKENS, pool.map, _SPARE_TOKENS)
        finally:
            pool.shutdown(cancel_futures=True)

    def _forward(self, ids: Ids, mask: Ids) -> Sequence[Matrix]:
        outputs: list[Matrix] = self._session.run(
            OUTPUTS, dict(zip(INPUTS, (ids, mask), strict=True))
        )
        return outputs


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_SCORES_AT_ONCE = 500_000


def load_windower(folder: ModelFolder, window: int) -> Windower:
    require_file(folder.tokenizer)
    try:
        return Windower(Tokenizer.from_buffer(folder.tokenizer.read_bytes()), window)
    except ValueError as error:
        raise DactyloError(f"{folder.tokenizer} is damaged. Copy or train it again.") from error


class Scorer:
    """The mean of its members' scores. A single model is its own one member."""

    def __init__(self, manifest: ClassifierManifest, members: Sequence[ModelFolder]) -> None:
        self.manifest = manifest
        self._members = [_Member(folder, manifest) for folder in members]

    @classmethod
    def load(cls, folder: ModelFolder) -> "Scorer":
        manifest = folder.read(ClassifierManifest)
        own = manifest if manifest.members else folder.read(TextManifest)
        return cls(own, member_folders(folder))

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """`[texts, labels]`. A text that is repeated is read once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        scores: Matrix = np.mean([member(list(places)) for member in self._members], axis=0)
        return scores[[places[text] for text in texts]]

    def chunks(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """Runs of texts that can be scored at once in little memory."""
        return chunk_texts(texts, max(1, _SCORES_AT_ONCE // len(self.manifest.labels)))


class _Member:
    def __init__(self, folder: ModelFolder, whole: DecisionRule) -> None:
        self._manifest = folder.read(TextManifest)
        self._windower = load_windower(folder, self._manifest.window)
        require_file(folder.graph)
        try:
            self._network = Network(folder.graph.read_bytes())
            classes = self._network(self._windower(["a"])).shape[1]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        if classes != len(self._manifest.labels):
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")
        own = {label_key(label): place for place, label in enumerate(self._manifest.labels)}
        if own.keys() != set(map(label_key, whole.labels)):
            raise DactyloError(f"{folder.path} does not have its ensemble's labels.")
        self._order = [own[label_key(label)] for label in whole.labels]

    def __call__(self, texts: Sequence[str]) -> Matrix:
        return self._manifest.scores(self._network(self._windower(texts)))[:, self._order]
