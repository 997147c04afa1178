"""Trains the CTC and encoder-decoder presets for the same time, and scores them on unseen hands."""

import argparse
from pathlib import Path

import numpy as np
from measure import command, heading, row

import dactylo
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.synth.composer import Composer, random_phrase, write_synthetic_dataset
from dactylo.spelling.synth.handshapes import read_handshapes

REDUCED = {
    "large": ["--width", 64, "--batch-size", 32],
    "seq2seq": ["--width", 96, "--lr", 3e-3, "--batch-size", 32],
}


class ShortPhrases(Composer):
    """Composes two to six characters of about 5 frames each, like Kaggle's frames with a hand."""

    def improvise(self, rng: np.random.Generator, max_seconds: float = 12) -> Clip:
        phrase = random_phrase(self.shapes.characters, int(rng.integers(2, 7)), rng)
        clip = self.spell(phrase, rng, pace=rng.uniform(0.3, 0.5))
        spelling = np.flatnonzero(clip.shown)
        return clip.sampled(np.arange(spelling[0], spelling[-1], 2.5))


def main(train: Path, test: Path, folder: Path, minutes: float, presets: list[str]) -> None:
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="A handshapes file to train on.")
    parser.add_argument("test", type=Path, help="A handshapes file of other signers.")
    parser.add_argument("folder", type=Path, help="A folder for the composed clips and the models.")
    parser.add_argument("minutes", type=float, help="The time to train each preset.")
    parser.add_argument("presets", nargs="*", help=f"Default: {' '.join(REDUCED)}.")
    main(**vars(parser.parse_args()))
