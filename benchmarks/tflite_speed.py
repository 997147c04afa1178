"""Times each preset in TFLite on one core, beside the encoder-decoder without a KV cache.

The weights are random. That is the worst case for a CTC model, whose beam search then has work to
do at every step. The encoder-decoders are made to stop after 18 characters.
"""

import argparse
from collections.abc import Collection
from functools import partial
from statistics import median

import numpy as np
import torch
from measure import Race, heading, row, seconds, spread
from uncached_decoding import generate_uncached

from dactylo.exporting.tflite.builder import open_tflite
from dactylo.exporting.tflite.convert import to_tflite
from dactylo.modeldir import PRECISIONS
from dactylo.spelling.alphabet import KAGGLE_ALPHABET, Alphabet
from dactylo.spelling.data.landmarks import COLUMNS
from dactylo.spelling.export.tflite import end_to_end_onnx
from dactylo.spelling.models.model import build_model
from dactylo.spelling.models.registry import all_presets, get_preset
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture
from dactylo.spelling.models.seq2seq.model import Seq2SeqModel

FRAMES = 160
CHARACTERS = 18
"""With `FRAMES`, about the average clip of Kaggle's corpus."""
ROUNDS = 30

Key = tuple[str, str]
"""A model and a precision."""


class Original(Seq2SeqModel):
    generate = generate_uncached


@torch.no_grad()
def stop_in_time(model: Seq2SeqModel) -> None:
    """Set the decoder's weights so that it ends its text after `CHARACTERS` characters."""
    decoder, sign = model.decoder, torch.randn(model.decoder.positions.shape[1])
    decoder.positions[:CHARACTERS], decoder.positions[CHARACTERS:] = -9 * sign, 9 * sign
    decoder.head.weight[model.tokens.pad :] = sign


def measure_models(names: Collection[str]) -> tuple[list[dict[Key, float]], dict[Key, int]]:
    """Return each round's seconds and the file sizes, for the original and the named presets."""
    torch.manual_seed(0)
    models = {"original": Original(Seq2SeqArchitecture(positions=128), Alphabet(KAGGLE_ALPHABET))}
    models |= {name: build_model(get_preset(name).architecture, KAGGLE_ALPHABET) for name in names}
    clip = np.random.default_rng(0).random((FRAMES, len(COLUMNS)), np.float32)
    clip[:, ["left" in name for name in COLUMNS]] = np.nan

    runs, sizes = {}, {}
    for name, model in models.items():
        if isinstance(model, Seq2SeqModel):
            stop_in_time(model)
        graph = end_to_end_onnx(model, KAGGLE_ALPHABET)
        inputs = clip.take([COLUMNS.index(each) for each in model.architecture.columns], axis=1)
        for precision in PRECISIONS:
            content = to_tflite(graph, precision)
            run = runs[name, precision] = partial(open_tflite(content), inputs=inputs)
            sizes[name, precision], read = len(content), len(run()["outputs"])
            if isinstance(model, Seq2SeqModel) and read != CHARACTERS:
                raise RuntimeError(f"{name} gave {read} characters")

    return [{key: seconds(run) for key, run in runs.items()} for _ in range(ROUNDS)], sizes


def race() -> Race:
    rounds, _ = measure_models(["large"])
    ours, theirs = ([each[name, "fp32"] for each in rounds] for name in ("large", "original"))
    ratios = [their_time / our_time for our_time, their_time in zip(ours, theirs, strict=True)]
    return Race(ratios, f"{1000 * median(ours):.0f} ms a clip, on one core")


def main() -> None:
    rounds, sizes = measure_models(all_presets())
    heading("Model", "Precision", "Size", "Milliseconds a clip", "Times as fast as the original")
    for name, precision in sizes:
        times = [each[name, precision] for each in rounds]
        ratios = [each["original", precision] / each[name, precision] for each in rounds]
        size = f"{sizes[name, precision] / 1e6:.1f} MB"
        row(name, precision, size, spread([1000 * each for each in times], 0), spread(ratios, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    main()
