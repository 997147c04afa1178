"""A model's ONNX graph, run on a window of frames."""

from typing import Any, NamedTuple

import numpy as np

from dactylo.errors import DactyloError, require_file
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.spelling.landmarks import Floats, Ints
from dactylo.spelling.manifest import SpellingManifest

PADDING, START, END = range(3)
"""An encoder-decoder's own classes, counted from the end of the alphabet."""


class Outputs(NamedTuple):
    """What a CTC model says about each step, both `[steps, classes]`."""

    log_probs: Floats
    """CTC's distribution, which spikes once for each character."""
    shown: Floats
    """The probability that the hand is showing a character, which lasts as long as it does."""

    @property
    def chances(self) -> Floats:
        """Either. A model that learned from recorded clips alone knows only when to emit."""
        return np.maximum(np.exp(self.log_probs), self.shown)


class Spelled(NamedTuple):
    """What an encoder-decoder says, both `[positions]`."""

    classes: Ints
    """Places in the alphabet. From the end of the text on, they lie beyond it."""
    confidences: Floats


class Graph:
    """Raw landmarks in, the graph's outputs out. All preprocessing is inside the graph."""

    def __init__(self, graph: bytes) -> None:
        # The model is small, and the tracker needs the cores.
        self._session = open_session(graph, threads=1)

    def __call__(self, columns: Floats) -> list[Any]:
        """Run on `[frames, columns]`. The arrays are those of `Outputs` or of `Spelled`."""
        return list(self._session.run(None, {"landmarks": np.ascontiguousarray(columns)}))


class Network(Graph):
    """A model folder's graph, checked against its manifest."""

    def __init__(self, folder: ModelFolder) -> None:
        manifest = folder.read(SpellingManifest)
        require_file(folder.graph)
        self.alphabet, self.architecture = manifest.alphabet, manifest.architecture
        try:
            super().__init__(folder.graph.read_bytes())
            (taken,) = self._session.get_inputs()
            first, _ = self(np.empty((0, taken.shape[1]), np.float32))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        # Of no frames, CTC gives one step's classes, and an encoder-decoder its end token.
        if self.architecture.kind == "ctc":
            agrees = first.shape[1:] == (len(self.alphabet) + 1,)
        else:
            agrees = first.ndim == 1 and first[0] == len(self.alphabet) + END
        columns = self.architecture.columns
        if not agrees or manifest.columns != columns or taken.shape[1] != len(columns):
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")
