"""A fingerspelling model's ONNX graph, checked against torch."""

from collections.abc import Sequence

import numpy as np
import torch

from dactylo.exporting.onnx import check_parity, to_onnx
from dactylo.exporting.precision import with_precision
from dactylo.exporting.weights import load_weights
from dactylo.modeldir import ModelFolder
from dactylo.spelling.clip import LONGEST_WINDOW
from dactylo.spelling.compose.composer import Composer
from dactylo.spelling.compose.handshapes import read_handshapes
from dactylo.spelling.landmarks import HAND_COLUMNS, Floats, no_hands, to_columns
from dactylo.spelling.learn.model import CtcModel, SingleClip
from dactylo.spelling.manifest import SpellingManifest
from dactylo.spelling.network import Outputs


def load_model(folder: ModelFolder) -> tuple[CtcModel, SpellingManifest]:
    """A finished model's network, in torch."""
    manifest = folder.read(SpellingManifest)
    model = CtcModel(manifest.architecture, manifest.alphabet)
    load_weights(model, folder)
    return model, manifest


def checked_graph(
    model: CtcModel, clips: Sequence[Floats], precision: str = "fp32"
) -> tuple[bytes, float]:
    """Export, and compare on `clips` and on the lengths and gaps that break graphs."""
    module = SingleClip(model)
    example = {"landmarks": torch.zeros(64, len(HAND_COLUMNS))}
    graph = to_onnx(module, example, {"landmarks": {0: "frames"}}, Outputs._fields)
    graph = with_precision(graph, precision)
    edges = [no_hands(0), no_hands(7), clips[0][:1], np.concatenate(clips)[:LONGEST_WINDOW]]
    inputs = (
        {"landmarks": torch.tensor(to_columns(clip), dtype=torch.float32)}
        for clip in [*clips, *edges]
    )
    return graph, check_parity(module, graph, inputs, precision)


def exported(folder: ModelFolder, precision: str) -> tuple[SpellingManifest, bytes, float]:
    """A model's manifest, a new graph, and how far that is from torch on composed clips."""
    model, manifest = load_model(folder)
    composer, rng = Composer(read_handshapes()), np.random.default_rng(0)
    clips = [composer.spell(phrase, rng).frames for phrase in ("jump", "over 12 lazy dogs")]
    return manifest, *checked_graph(model, clips, precision)
