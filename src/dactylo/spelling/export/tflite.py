"""Exports a fingerspelling model as one TFLite file that goes from raw landmarks to text."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.errors import DactyloError, logger
from dactylo.exporting.onnx import to_onnx
from dactylo.exporting.tflite.builder import open_tflite
from dactylo.exporting.tflite.convert import to_tflite
from dactylo.modeldir import ModelFolder
from dactylo.nn.control_flow import leading, true_indices
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import COLUMNS, FPS, Floats
from dactylo.spelling.export.onnx import TRACED_FRAMES, example_clips, with_edge_cases
from dactylo.spelling.inference import make_decoder
from dactylo.spelling.models.model import SpellingModel, graph_of
from dactylo.spelling.network import load_model


class EndToEnd(nn.Module):
    """A network with its decoding: `[frames, columns]` to one-hot `[characters, len(alphabet)]`.

    `alphabet` is the order of the output's columns, and must include the model's own characters.
    """

    one_hot: Tensor

    def __init__(self, model: SpellingModel[Any], alphabet: str) -> None:
        super().__init__()
        self.network = graph_of(model)  # not `graph`, which torch.fx takes for its own
        one_hot = torch.eye(len(alphabet))[[alphabet.index(char) for char in model.alphabet]]
        self.register_buffer("one_hot", one_hot, persistent=False)

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        # TFLite's kernels fail on zero frames, so pad to an odd count, which adds no step.
        empty = torch.full((1, inputs.shape[1]), torch.nan)
        landmarks = leading(torch.cat([inputs, empty]), inputs.shape[0] // 2 * 2 + 1, dim=0)
        characters, is_text = self.network.decode(landmarks)
        order = true_indices(is_text, torch.arange(is_text.shape[0]).float())
        rows = F.embedding(characters.index_select(0, order), self.one_hot)
        count = is_text.float().sum().long().item()
        for bound in count >= 0, count <= rows.shape[0]:  # the exporter cannot see these itself
            torch._check(bound)  # type: ignore[no-untyped-call]
        return (rows[:count],)


def end_to_end_onnx(model: SpellingModel[Any], alphabet: str) -> bytes:
    """Trace `EndToEnd` to ONNX, with the input and output names that Kaggle asks for."""
    example = {"inputs": torch.zeros(TRACED_FRAMES, len(model.architecture.columns))}
    return to_onnx(EndToEnd(model, alphabet), example, {"inputs": {0: "frames"}}, ["outputs"])


def export_tflite(folder: ModelFolder, alphabet: str, precision: str) -> tuple[bytes, float]:
    """Return a checked TFLite file whose output indexes `alphabet`, and its share of near ties."""
    model = load_model(folder)
    logger.info("Exporting to TFLite.")
    content = to_tflite(end_to_end_onnx(model, alphabet), precision)
    return content, check_texts(content, model, alphabet, precision)


def check_texts(content: bytes, model: SpellingModel[Any], alphabet: str, precision: str) -> float:
    """Check that a TFLite file reads the text that `transcribe` does, except at near ties.

    Returns the share of the test clips on which it reads the other text of a near tie.
    """
    run, module, architecture = open_tflite(content), graph_of(model), model.architecture

    @torch.no_grad()
    def network(columns: Floats) -> list[Floats]:
        return [output.numpy() for output in module(torch.as_tensor(columns))]

    decoder, near_ties = make_decoder(network, architecture, model.alphabet), 0
    clips = [Clip.of_columns(each.numpy()) for each in with_edge_cases(example_clips(), COLUMNS)]
    for clip in clips:
        rows = run(inputs=clip.columns(architecture.columns))["outputs"]
        other = "".join(alphabet[index] for index in rows.argmax(1))
        preprocessed = preprocess(clip, FPS, 1, architecture.stable_slots)
        if (text := decoder.read(preprocessed).text) == other:
            continue
        landmarks = torch.from_numpy(preprocessed.columns(architecture.columns))
        if not (
            model.alphabet.covers(other) and module.is_near_tie(landmarks, text, other, precision)
        ):
            raise DactyloError(
                f"The {precision} TFLite file reads {other[:40]!r} where the model reads "
                f"{text[:40]!r}, on {len(clip.frames)} frames, so it was not written."
            )
        near_ties += 1
    return near_ties / len(clips)
