"""A fingerspelling model as a TFLite file, checked against the text that `transcribe` gives."""

import torch

from dactylo.errors import DactyloError, notes
from dactylo.exporting.onnx import to_onnx
from dactylo.exporting.tflite.convert import to_tflite
from dactylo.exporting.tflite.run import open_tflite
from dactylo.modeldir import ModelFolder
from dactylo.spelling.clip import Clip
from dactylo.spelling.landmarks import COLUMNS, FPS, Floats
from dactylo.spelling.learn.doubt import is_torn
from dactylo.spelling.learn.export import example_clips, single_clip, with_edge_cases
from dactylo.spelling.learn.models import Model, load_model
from dactylo.spelling.learn.standalone.reader import Standalone
from dactylo.spelling.read.arrays import prepare
from dactylo.spelling.reading import Reader, text_of


def standalone_graph(model: Model, alphabet: str) -> bytes:
    """The whole reader in ONNX, with the input and output names that Kaggle asks for."""
    example = {"inputs": torch.zeros(64, len(model.architecture.columns))}
    return to_onnx(Standalone(model, alphabet), example, {"inputs": {0: "frames"}}, ["outputs"])


def exported(folder: ModelFolder, alphabet: str, precision: str) -> tuple[bytes, float]:
    """A TFLite file whose output indexes `alphabet`, and its share of close calls."""
    model = load_model(folder)
    notes.info("Exporting to TFLite.")
    content = to_tflite(standalone_graph(model, alphabet), precision)
    return content, check_texts(content, model, alphabet, precision)


def check_texts(content: bytes, model: Model, alphabet: str, precision: str) -> float:
    """Another text is an error, unless the model is torn. Gives the share of such clips."""
    run, module, names = open_tflite(content), single_clip(model), model.architecture.columns

    @torch.no_grad()
    def network(columns: Floats) -> list[Floats]:
        return [output.numpy() for output in module(torch.as_tensor(columns))]

    reader, close_calls = Reader(network, model.architecture, model.alphabet), 0
    clips = [Clip.of_columns(each.numpy()) for each in with_edge_cases(example_clips(), COLUMNS)]
    for clip in clips:
        rows = run(inputs=clip.columns(names))["outputs"]
        other = "".join(alphabet[index] for index in rows.argmax(1))
        ready = prepare(clip, FPS, 1, model.architecture.steady)
        if (own := text_of(reader.read(ready))) != other:
            if not is_torn(model, torch.from_numpy(ready.columns(names)), own, other, precision):
                raise DactyloError(
                    f"The {precision} TFLite file reads {other[:40]!r} where the model reads "
                    f"{own[:40]!r}, on {len(clip.frames)} frames, so it was not written."
                )
            close_calls += 1
    return close_calls / len(clips)
