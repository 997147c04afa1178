"""A text model's ONNX graph: checked against torch, and tuned on held-out rows."""

from collections.abc import Sequence

import numpy as np
import torch

from dactylo.exporting.onnx import Inputs, to_onnx
from dactylo.exporting.parity import check_parity
from dactylo.exporting.quantize import quantize
from dactylo.modeldir import ModelFolder
from dactylo.text.config import TextManifest
from dactylo.text.data.examples import Example, match_label_spelling
from dactylo.text.data.windows import Windower, Windows, pad_windows
from dactylo.text.evaluation import evaluate_scores, headline_metrics
from dactylo.text.inference import INPUTS, OUTPUTS, Network, load_windower
from dactylo.text.models.model import TextModel, load_model
from dactylo.text.results import TextEvaluation
from dactylo.text.train.temperature_scaling import fit_calibration

_SENTENCES = ("Why has my parcel not come yet? I paid for it two weeks ago.", "Thanks, I love it!")


def trace_to_onnx(model: TextModel) -> bytes:
    """The graph in float32."""
    example = _inputs([np.arange(length, dtype=np.int32) % 2 for length in (7, 5, 3)])
    return to_onnx(model, example, {name: {0: "windows", 1: "tokens"} for name in INPUTS}, OUTPUTS)


def parity_inputs(windower: Windower, texts: Sequence[str]) -> list[Inputs]:
    """Batches unlike the traced one: padded, of one short text, and of full length."""
    *some, short, long = windower([*texts, "a", " ".join([texts[0][:200]] * windower.window)])
    return [_inputs([text[0] for text in some]), _inputs([short[0]]), _inputs(list(long[:2]))]


def calibrate_graph(
    manifest: TextManifest, graph: bytes, texts: Sequence[Windows], examples: Sequence[Example]
) -> tuple[TextManifest, TextEvaluation]:
    """The manifest with the calibration, thresholds and figures that this very graph gives."""
    logits = Network(graph)(texts)
    manifest = fit_calibration(manifest, logits, examples)
    result = evaluate_scores(manifest, manifest.scores(logits), examples)
    return manifest.model_copy(update={"validation": headline_metrics(result)}), result


def export_onnx(
    folder: ModelFolder, precision: str, examples: Sequence[Example]
) -> tuple[TextManifest, bytes, float]:
    """A single model's manifest, fitted to any `examples`, a new graph, and its gap from torch."""
    manifest = folder.read(TextManifest)
    windower, model = load_windower(folder, manifest.window), load_model(folder)
    graph = quantize(trace_to_onnx(model), precision)
    texts = [example.text for example in examples]
    trials = parity_inputs(windower, texts[:8] or [*_SENTENCES, *manifest.labels[:4]])
    gap = check_parity(model, graph, trials, precision)
    if examples:
        own = list(match_label_spelling(examples, manifest))
        manifest, _ = calibrate_graph(manifest, graph, windower(texts), own)
    return manifest.model_copy(update={"precision": precision}), graph, gap


def _inputs(windows: Sequence[Windows]) -> Inputs:
    return dict(zip(INPUTS, map(torch.tensor, pad_windows(windows)), strict=True))
