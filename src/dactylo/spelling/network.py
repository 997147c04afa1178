"""A model's ONNX graph, run on a window of frames."""

from typing import NamedTuple

import numpy as np

from dactylo.errors import DactyloError, require_file
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.spelling.landmarks import HAND_COLUMNS, Floats, no_hands, to_columns
from dactylo.spelling.manifest import SpellingManifest


class Outputs(NamedTuple):
    """What a model says about each step, both `[steps, classes]`."""

    log_probs: Floats
    """CTC's distribution, which spikes once for each character."""
    shown: Floats
    """The probability that the hand is showing a character, which lasts as long as it does."""


class Network:
    """Raw landmarks in, `Outputs` out. All preprocessing is inside the graph."""

    def __init__(self, folder: ModelFolder) -> None:
        manifest = folder.read(SpellingManifest)
        require_file(folder.graph)
        self.alphabet = manifest.alphabet
        try:
            # The model is small, and the tracker needs the cores.
            self._session = open_session(folder.graph.read_bytes(), threads=1)
            classes = self(no_hands(0)).log_probs.shape[1]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        if classes != len(self.alphabet) + 1 or manifest.columns != HAND_COLUMNS:
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")

    def __call__(self, frames: Floats) -> Outputs:
        """Run on `[frames, 2, 21, 3]`."""
        columns = np.ascontiguousarray(to_columns(frames), np.float32)
        return Outputs(*self._session.run(list(Outputs._fields), {"landmarks": columns}))
