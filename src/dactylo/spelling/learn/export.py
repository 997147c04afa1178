"""A fingerspelling model's ONNX graph, checked against torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dactylo.errors import DactyloError
from dactylo.exporting.onnx import check_parity, to_onnx
from dactylo.exporting.precision import with_precision
from dactylo.modeldir import ModelFolder
from dactylo.runtime import open_session
from dactylo.spelling.clip import LONGEST_WINDOW, Clip
from dactylo.spelling.compose.composer import Composer
from dactylo.spelling.compose.handshapes import read_handshapes
from dactylo.spelling.landmarks import BODY_POINTS
from dactylo.spelling.learn.ctc import model as ctc
from dactylo.spelling.learn.doubt import is_torn
from dactylo.spelling.learn.models import Model, load_model
from dactylo.spelling.learn.seq2seq import model as seq2seq
from dactylo.spelling.manifest import SpellingManifest
from dactylo.spelling.network import Outputs, Spelled


def checked_graph(
    model: Model, clips: Sequence[Clip], precision: str = "fp32"
) -> tuple[bytes, float]:
    """Export, and compare on `clips` and on the lengths and gaps that break graphs."""
    module = single_clip(model)
    example = {"landmarks": torch.zeros(64, len(model.architecture.columns))}
    names = Outputs._fields if model.architecture.kind == "ctc" else Spelled._fields
    graph = with_precision(to_onnx(module, example, {"landmarks": {0: "frames"}}, names), precision)
    inputs = with_edge_cases(clips, model.architecture.columns)
    if isinstance(model, ctc.CtcModel):
        return graph, check_parity(module, graph, ({"landmarks": x} for x in inputs), precision)
    return graph, _check_spelled(model, graph, inputs, precision)


def exported(folder: ModelFolder, precision: str) -> tuple[SpellingManifest, bytes, float]:
    """A model's manifest, a new graph, and how far that is from torch on composed clips."""
    graph, gap = checked_graph(load_model(folder), example_clips(), precision)
    return folder.read(SpellingManifest), graph, gap


def single_clip(model: Model) -> nn.Module:
    """The model as its ONNX graph has it."""
    return ctc.SingleClip(model) if isinstance(model, ctc.CtcModel) else seq2seq.SingleClip(model)


def example_clips() -> list[Clip]:
    """Composed clips. Every second one has noise for lips and arms, so that those are run too."""
    composer, rng = Composer(read_handshapes()), np.random.default_rng(0)
    clips = []
    for number, phrase in enumerate(["jump", "over 12 lazy dogs", "3 creekhouse", "quiz", "b"]):
        frames = composer.spell(phrase, rng, pace=0.4).frames
        body = rng.normal(0.5, 0.05, (BODY_POINTS, 2)) + rng.normal(0, 0.001, (len(frames), 1, 2))
        clips.append(Clip(frames, body=body if number % 2 else None))
    return clips


def with_edge_cases(clips: Sequence[Clip], names: tuple[str, ...]) -> list[Tensor]:
    """The clips as `[frames, columns]`, then no frames, no hand, one frame and many."""
    inputs = [torch.from_numpy(clip.columns(names)) for clip in clips]
    every = torch.cat(inputs)
    nothing = torch.full((7, len(names)), torch.nan)
    middle = len(inputs[0]) // 2
    return [*inputs, every[:0], nothing, every[middle : middle + 1], every[:LONGEST_WINDOW]]


def _check_spelled(
    model: seq2seq.Seq2SeqModel, graph: bytes, inputs: Sequence[Tensor], precision: str
) -> float:
    """The largest difference in a confidence. Another text is an error, but for a close call."""
    session, largest = open_session(graph), 0.0
    for columns in inputs:
        with torch.no_grad():
            classes, confidences = (each[0] for each in model.spell(columns[None]))
        actual = Spelled(*session.run(None, {"landmarks": columns.numpy()}))
        own, other = model.text(classes), model.text(torch.from_numpy(actual.classes))
        if own == other:
            largest = max(largest, float(np.abs(actual.confidences - confidences.numpy()).max()))
        elif not is_torn(model, columns, own, other, precision):
            raise DactyloError(
                f"The {precision} ONNX graph reads {other!r} where the trained model reads "
                f"{own!r}, so it was not written. The weights are kept."
            )
    return largest
