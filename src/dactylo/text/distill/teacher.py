"""Running a teacher for its scores and for its vectors, the pooled features before its head.

Both come from the ONNX graph, which is faster than torch, and which a slim folder has too.
"""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import onnx

from dactylo.modeldir import ModelFolder
from dactylo.progress import with_progress
from dactylo.tables.blocks import chunked
from dactylo.text.calibration import Matrix
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.data.examples import Example
from dactylo.text.inference import Network, label_order, load_windower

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

    def __init__(self, folder: ModelFolder) -> None:
        self._rule = folder.read(ClassifierManifest)
        self._members = [_Member(each, self._rule) for each in member_folders(folder)]
        self.tokenizers = [member.windower.tokenizer for member in self._members]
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

    def _outputs(self, texts: Sequence[str]) -> TeacherOutputs:
        each_scores, vectors = zip(*(member(texts) for member in self._members), strict=True)
        scores, rule = np.mean(each_scores, axis=0), self._rule
        labels = map(tuple, rule.names(rule.choose(scores)))
        return TeacherOutputs(list(map(Example, texts, labels)), scores, np.hstack(vectors))


class _Member:
    def __init__(self, folder: ModelFolder, ensemble: ClassifierManifest) -> None:
        self._manifest = manifest = folder.read(TextManifest)
        self._order = label_order(manifest, ensemble)
        self._network = Network(_with_features(folder.graph.read_bytes()), manifest.architecture)
        self.windower = load_windower(folder, manifest.window)

    def __call__(self, texts: Sequence[str]) -> tuple[Matrix, Matrix]:
        logits, vectors = np.hsplit(self._network(self.windower(texts)).logits, [len(self._order)])
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
        return self._manifest.scores(logits)[:, self._order], vectors / lengths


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
