"""CTC beside the encoder-decoder at an equal budget, on synthetic clips of unseen hands.

python benchmarks/presets.py TRAIN_HANDSHAPES TEST_HANDSHAPES FOLDER MINUTES [PRESET ...]
"""

import sys
from pathlib import Path

import numpy as np
from measure import command, heading, row

import dactylo
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes
from dactylo.spelling.synth.phrases import random_phrase
from dactylo.spelling.synth.write import write_synthetic_dataset

REDUCED = {
    "large": ["--width", 64, "--batch-size", 32],
    "seq2seq": ["--width", 96, "--lr", 3e-3, "--batch-size", 32],
}


class ShortPhrases(Composer):
    """Two to six characters, with about 5 frames each, as Kaggle's clips have with a hand."""

    def improvise(self, rng: np.random.Generator) -> Clip:
        phrase = random_phrase(self.shapes.characters, int(rng.integers(2, 7)), rng)
        clip = self.spell(phrase, rng, pace=rng.uniform(0.3, 0.5))
        spelling = np.flatnonzero(clip.shown)
        return clip.sampled(np.arange(spelling[0], spelling[-1], 2.5))


def main(train: Path, test: Path, folder: Path, minutes: str, presets: list[str]) -> None:
    corpora = [("train", train, 60_000), ("valid", train, 300), ("test", test, 1000)]
    for seed, (name, shapes, clips) in enumerate(corpora):
        if not (folder / name / "train.csv").exists():
            composer = ShortPhrases(read_handshapes(shapes), varied=name == "train")
            write_synthetic_dataset(composer, folder / name, clips, [], seed)

    heading("Preset", "Parameters", "Clips seen", "Known hands", "Unseen hands")
    for preset in presets or REDUCED:
        out, data = folder / preset, [folder / "train", "--valid", folder / "valid"]
        flags = ["--preset", preset, *REDUCED[preset], "--minutes", minutes, "--cache", folder]
        command("train", "spelling", *data, "--out", out, *flags)
        info, result = dactylo.inspect(out), dactylo.evaluate(out, folder / "test")
        seen = info.training["steps"] * info.training["batch_size"]
        scores = (f"{score:.3f}" for score in (info.validation["score"], result.score))
        row(f"`{preset}`", f"{info.parameters:,}", f"{seen:,}", *scores)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), sys.argv[4], sys.argv[5:])
