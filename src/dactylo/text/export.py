"""Exporting a text model to ONNX: tracing, quantizing, checking and calibrating the graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from dactylo.errors import logger, pluralize
from dactylo.exporting.onnx import Inputs, check_parity, to_onnx
from dactylo.exporting.quantize import find_outliers, quantize
from dactylo.modeldir import ModelFolder
from dactylo.text.config import TextManifest
from dactylo.text.data.examples import Example, match_label_spelling
from dactylo.text.data.windows import Windower, Windows, pad_windows
from dactylo.text.decide import Matrix, familiarity_quantiles, typicality
from dactylo.text.evaluation import record_validation
from dactylo.text.inference import INPUTS, OUTPUTS, Network, Outputs, load_windower
from dactylo.text.models.model import TextModel
from dactylo.text.network import load_model
from dactylo.text.results import TextEvaluation
from dactylo.text.train.head import fit_calibration

PARITY_TEXTS = 8
"""The number of a user's texts on which an export is compared with torch."""
SAMPLE_TEXTS = (
    "Why has my parcel not come yet? I paid for it two weeks ago.",
    "Thanks, I love it!",
    "The committee will publish its report on 3 March, according to people who have seen a draft.",
    "cant log in since the update... worst app ever, fix it pls",
    "What is the best way to learn a language as an adult?",
    "Dear team, please find the invoice attached ($1,250.00). Kind regards",
    "The plot drags in the middle, but the last act and the music are worth the wait.",
    "Error 504: the server did not answer in time.",
    "¿Dónde puedo cambiar mi contraseña?",
    "Der Zug hatte schon wieder zwanzig Minuten Verspätung.",
)
"""Without validation texts, an export is checked and quantized on these and the labels' names."""


def trace_to_onnx(model: TextModel) -> bytes:
    """Export the model as a float32 graph that takes any number of windows and tokens."""
    example = _as_inputs([np.arange(length, dtype=np.int32) % 2 for length in (7, 5, 3)])
    axes = {name: {0: "windows", 1: "tokens"} for name in INPUTS}
    return to_onnx(model, example, axes, OUTPUTS if model.centroids else OUTPUTS[:-1])


def parity_inputs(windower: Windower, texts: Sequence[str]) -> list[Inputs]:
    """Build batches of other shapes than the traced one: padded, very short, and full length."""
    long_text = " ".join([texts[0][:200]] * windower.window)
    *ordinary, short, long = windower([*texts, "a", long_text])
    return [
        _as_inputs([text[0] for text in ordinary]),
        _as_inputs([short[0]]),
        _as_inputs(list(long[:2])),
    ]


def calibrate_graph(
    manifest: TextManifest, graph: bytes, texts: Sequence[Windows], examples: Sequence[Example]
) -> tuple[TextManifest, TextEvaluation]:
    """Fit the calibration and thresholds to this graph. Return the manifest and the evaluation."""
    return calibrate(manifest, Network(graph, manifest.architecture)(texts), examples)


def calibrate(
    manifest: TextManifest,
    outputs: Outputs,
    examples: Sequence[Example],
    soft: Matrix | None = None,
) -> tuple[TextManifest, TextEvaluation]:
    """Fit all that a manifest learns from held-out rows. Return it with the evaluation.

    `soft` is as for `fit_calibration`.
    """
    manifest = fit_calibration(manifest, outputs.logits, examples, soft)
    scores, labels = manifest.scores(outputs.logits), set(manifest.labels)
    if outputs.similarity is not None:
        # A row with a label that the model lacks is just what familiarity is meant to catch.
        is_known = [labels.issuperset(example.labels) for example in examples]
        typicalities = typicality(manifest, outputs.similarity, scores)[is_known]
        quantiles = familiarity_quantiles(typicalities)
        manifest = manifest.model_copy(update={"familiarity_quantiles": quantiles})
    return record_validation(manifest, scores, examples)


def export_onnx(
    folder: ModelFolder, precision: str, examples: Sequence[Example]
) -> tuple[TextManifest, bytes, float]:
    """Export a single model at `precision`, and check it on some of `examples`.

    Returns the new manifest, the graph, and the difference between its outputs and torch's.
    """
    manifest = folder.read(TextManifest)
    windower, model = load_windower(folder, manifest.window), load_model(folder)
    texts = [example.text for example in examples] or [*SAMPLE_TEXTS, *manifest.labels[:20]]
    graph = trace_to_onnx(model)
    if precision == "int8":
        graph = quantize_to_int8(graph, manifest, windower, texts).graph
    else:
        graph = quantize(graph, precision)
    batches = parity_inputs(windower, texts[:PARITY_TEXTS])
    difference = check_parity(model, graph, batches, precision)
    return manifest.model_copy(update={"precision": precision}), graph, difference


def recalibrate(
    folder: ModelFolder, manifest: TextManifest, graph: bytes, examples: Sequence[Example]
) -> TextManifest:
    """Calibrate a graph of the model in `folder` on a user's labelled rows."""
    texts = load_windower(folder, manifest.window)([example.text for example in examples])
    respelled = list(match_label_spelling(examples, manifest))
    return calibrate_graph(manifest, graph, texts, respelled)[0]


def _as_inputs(windows: Sequence[Windows]) -> Inputs:
    return dict(zip(INPUTS, map(torch.tensor, pad_windows(windows)), strict=True))


HARMLESS_ERROR = 0.1
"""Noise of this size on calibrated logits costs about 0.002 of accuracy, even in a hard task."""

_FLOAT_SHARES = (0, 0.25)
"""The shares of the multiplications to keep in float. More would cost most of int8's speed."""
_INT8_TEXTS = 96
_OUTLIER_TEXTS = 32
_INT8_WINDOW = 48


class Quantized(NamedTuple):
    graph: bytes
    error: float
    """The RMS difference from float32, in calibrated logits."""


def quantize_to_int8(
    graph: bytes, manifest: TextManifest, windower: Windower, texts: Sequence[str]
) -> Quantized:
    """Return the fastest int8 graph whose error on a sample of `texts` is harmless, or the best."""
    windower = Windower(windower.tokenizer, min(windower.window, _INT8_WINDOW))
    sample = [text[:1] for text in windower(texts[:: 1 + len(texts) // _INT8_TEXTS])]
    exact = Network(graph, manifest.architecture)(sample).logits

    def measured(smaller: bytes) -> Quantized:
        difference = Network(smaller, manifest.architecture)(sample).logits - exact
        return Quantized(smaller, manifest.scale * float(np.sqrt(np.square(difference).mean())))

    best = measured(quantize(graph, "int8"))
    if best.error <= HARMLESS_ERROR:
        return best
    spaced = sample[:: 1 + (len(sample) - 1) // _OUTLIER_TEXTS]
    feeds = (dict(zip(INPUTS, pad_windows(list(text)), strict=True)) for text in spaced)
    outliers = find_outliers(graph, feeds)
    for plan in map(outliers.plan, _FLOAT_SHARES):
        if (careful := measured(quantize(graph, "int8", plan))).error < best.error:
            logger.info(
                f"Rescaling outliers, with {pluralize(len(plan.kept_in_float), 'layer')} in float, "
                f"cuts int8's error in the logits from {best.error:.2f} to {careful.error:.2f}."
            )
            best = careful
        if best.error <= HARMLESS_ERROR:
            break
    return best
