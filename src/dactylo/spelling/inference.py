"""Runs a fingerspelling model's ONNX graph, without torch."""

from typing import Any

import numpy as np

from dactylo.errors import DactyloError, require_file
from dactylo.modeldir import ModelFolder
from dactylo.runtime import Session
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.decoder import Decoder, Network
from dactylo.spelling.decoding.language import load_prior
from dactylo.spelling.models.base import Architecture


class OnnxNetwork:
    """An exported graph as a function of raw landmarks. All preprocessing is inside the graph."""

    def __init__(self, graph: bytes) -> None:
        # One thread, as the model is small and the hand tracker needs the cores.
        self._session = Session(graph, threads=1)
        (landmarks,) = self._session.get_inputs()
        self.num_columns: int = landmarks.shape[1]

    def __call__(self, columns: Floats) -> list[Any]:
        """Run on `[frames, columns]`. The family's `Decoder` knows what the outputs mean."""
        return list(self._session.run(None, {"landmarks": np.ascontiguousarray(columns)}))


def make_decoder(
    network: Network, architecture: Architecture, alphabet: str, language: str | None = None
) -> Decoder:
    """Pair a network with its family's decoder."""
    return architecture.decoder_class()(
        network, architecture, Alphabet(alphabet), load_prior(language)
    )


def load_decoder(folder: ModelFolder) -> Decoder:
    """Open a model folder's graph, and check that its manifest describes it."""
    manifest = folder.read(SpellingManifest)
    require_file(folder.graph)
    try:
        network = OnnxNetwork(folder.graph.read_bytes())
        outputs = network(np.empty((0, network.num_columns), np.float32))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
    decoder = make_decoder(network, manifest.architecture, manifest.alphabet, manifest.language)
    columns = manifest.architecture.columns
    same_input = manifest.columns == columns and network.num_columns == len(columns)
    if not (same_input and decoder.accepts(outputs)):
        raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")
    return decoder
