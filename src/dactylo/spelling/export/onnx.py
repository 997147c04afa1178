"""Exporting a fingerspelling model to ONNX, and checking the graph against torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dactylo.exporting.onnx import to_onnx
from dactylo.exporting.quantize import quantize
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import BODY_POINTS
from dactylo.spelling.models.model import SpellingModel, graph_of
from dactylo.spelling.network import load_model
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes

TRACED_FRAMES = 64
"""The length of the clip that is traced. The graph takes any length."""


def to_checked_onnx(
    model: SpellingModel[Any], clips: Sequence[Clip], precision: str = "fp32"
) -> tuple[bytes, float]:
    """Return a network's ONNX graph, and its difference from torch on `clips` and edge cases."""
    module, columns = graph_of(model), model.architecture.columns
    example = {"landmarks": torch.zeros(TRACED_FRAMES, len(columns))}
    graph = to_onnx(module, example, {"landmarks": {0: "frames"}}, module.output_names)
    graph = quantize(graph, precision)
    return graph, module.check(graph, with_edge_cases(clips, columns), precision)


def export_onnx(folder: ModelFolder, precision: str) -> tuple[SpellingManifest, bytes, float]:
    """Export a finished model again. Returns its manifest, the graph, and the difference."""
    graph, difference = to_checked_onnx(load_model(folder), example_clips(), precision)
    return folder.read(SpellingManifest), graph, difference


def example_clips() -> list[Clip]:
    """Compose clips to check an export on. Every second one has random lips and arms."""
    composer, rng = Composer(read_handshapes()), np.random.default_rng(0)
    clips = []
    for number, phrase in enumerate(["jump", "over 12 lazy dogs", "3 creekhouse", "quiz", "b"]):
        frames = composer.spell(phrase, rng, pace=0.4).frames
        body = rng.normal(0.5, 0.05, (BODY_POINTS, 2)) + rng.normal(0, 0.001, (len(frames), 1, 2))
        clips.append(Clip(frames, body=body if number % 2 else None))
    return clips


def with_edge_cases(clips: Sequence[Clip], names: tuple[str, ...]) -> list[Tensor]:
    """Return each clip as `[frames, columns]`, then no frames, no hand, one frame and many."""
    inputs = [torch.from_numpy(clip.columns(names)) for clip in clips]
    joined = torch.cat(inputs)
    no_hand = torch.full((7, len(names)), torch.nan)
    middle = len(inputs[0]) // 2
    return [*inputs, joined[:0], no_hand, joined[middle : middle + 1], joined[:MAX_WINDOW_FRAMES]]
