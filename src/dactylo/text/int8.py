"""Quantizing a text model to int8, with only as much care for outliers as it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dactylo.errors import logger, pluralize
from dactylo.exporting.outliers import find_outliers
from dactylo.exporting.quantize import quantize
from dactylo.text.config import TextManifest
from dactylo.text.data.batching import pad_windows
from dactylo.text.data.windows import Windower
from dactylo.text.inference import INPUTS, Network

HARMLESS_ERROR = 0.1
"""Noise of this size on calibrated logits costs about 0.002 of accuracy, even in a hard task."""

_FLOAT_SHARES = (0, 0.25)
"""The shares of the multiplications to keep in float. More would cost most of int8's speed."""
_SAMPLE_TEXTS = 96
_OUTLIER_TEXTS = 32
_SAMPLE_WINDOW = 48


class Quantized(NamedTuple):
    graph: bytes
    error: float
    """The RMS difference from float32, in calibrated logits."""


def quantize_to_int8(
    graph: bytes, manifest: TextManifest, windower: Windower, texts: Sequence[str]
) -> Quantized:
    """Return the fastest int8 graph whose error on a sample of `texts` is harmless, or the best."""
    windower = Windower(windower.tokenizer, min(windower.window, _SAMPLE_WINDOW))
    sample = [text[:1] for text in windower(texts[:: 1 + len(texts) // _SAMPLE_TEXTS])]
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
