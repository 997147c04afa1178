"""A text model's ONNX graph: checked against torch, and tuned on held-out rows."""

from collections.abc import Sequence

import numpy as np
import torch

from dactylo.exporting.onnx import Inputs, check_parity, to_onnx
from dactylo.exporting.precision import with_precision
from dactylo.exporting.weights import load_weights
from dactylo.modeldir import ModelFolder
from dactylo.text.evaluation import evaluate_scores, figures
from dactylo.text.examples import Example, respelled
from dactylo.text.learn.backbones import untrained_encoder
from dactylo.text.learn.model import TextModel
from dactylo.text.learn.tuning import tuned
from dactylo.text.manifest import TextManifest
from dactylo.text.network import INPUTS, OUTPUTS, Network
from dactylo.text.results import TextEvaluation
from dactylo.text.scorer import load_windower
from dactylo.text.windows import Windower, Windows, padded

_SENTENCES = ("Why has my parcel not come yet? I paid for it two weeks ago.", "Thanks, I love it!")


def traced(model: TextModel) -> bytes:
    """The graph in float32."""
    example = _inputs([np.arange(length, dtype=np.int32) % 2 for length in (7, 5, 3)])
    return to_onnx(model, example, {name: {0: "windows", 1: "tokens"} for name in INPUTS}, OUTPUTS)


def trial_inputs(windower: Windower, texts: Sequence[str]) -> list[Inputs]:
    """Batches unlike the traced one: padded, of one short text, and of full length."""
    *some, short, long = windower([*texts, "a", " ".join([texts[0][:200]] * windower.window)])
    return [_inputs([text[0] for text in some]), _inputs([short[0]]), _inputs(list(long[:2]))]


def fitted(
    manifest: TextManifest, graph: bytes, texts: Sequence[Windows], examples: Sequence[Example]
) -> tuple[TextManifest, TextEvaluation]:
    """The manifest with the calibration, thresholds and figures that this very graph gives."""
    logits = Network(graph)(texts)
    manifest = tuned(manifest, logits, examples)
    result = evaluate_scores(manifest, manifest.scores(logits), examples)
    return manifest.model_copy(update={"validation": figures(result)}), result


def exported(
    folder: ModelFolder, precision: str, examples: Sequence[Example]
) -> tuple[TextManifest, bytes, float]:
    """A single model's manifest, fitted to any `examples`, a new graph, and its gap from torch."""
    manifest = folder.read(TextManifest)
    windower, model = load_windower(folder, manifest.window), load_model(folder)
    graph = with_precision(traced(model), precision)
    texts = [example.text for example in examples]
    trials = trial_inputs(windower, texts[:8] or [*_SENTENCES, *manifest.labels[:4]])
    gap = check_parity(model, graph, trials, precision)
    if examples:
        own = list(respelled(examples, manifest))
        manifest, _ = fitted(manifest, graph, windower(texts), own)
    return manifest.model_copy(update={"precision": precision}), graph, gap


def load_model(folder: ModelFolder) -> TextModel:
    """A finished model's network, in torch."""
    manifest = folder.read(TextManifest)
    encoder = untrained_encoder(manifest.architecture)
    model = TextModel(encoder, manifest.pooling, len(manifest.labels))
    load_weights(model, folder)
    return model


def _inputs(windows: Sequence[Windows]) -> Inputs:
    return dict(zip(INPUTS, map(torch.tensor, padded(windows)), strict=True))
