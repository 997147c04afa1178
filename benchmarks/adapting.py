"""Measures a signer's error rate before and after adapting the built-in model to their hand.

The model is adapted on three takes of each letter, and scored on the signer's other takes. The
takes are real stills, but the clips that are made from them are synthetic.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import command, heading, row

import dactylo
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.takes import TakeStore
from dactylo.spelling.metrics import character_error_rate, score_prediction
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import Handshapes, Takes, read_handshapes
from dactylo.spelling.synth.pose import to_points

TAKES = 3
"""The takes of each letter to adapt on."""
MIN_STILLS = 20
"""By default, only signers with this many stills of some letter are measured."""
PHRASES = 100
FRAMES = 36
"""The length of a clip in which one letter is held."""


def hold_still(take: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn a still into a clip of `[frames, 21, 3]`, with a tracker's jitter."""
    return 0.5 + 0.1 * (to_points(take) + rng.normal(0, 0.01, (FRAMES, 21, 3)))


def error_rate(reader: dactylo.Transcriber, clips: list[Clip]) -> float:
    return character_error_rate(
        [score_prediction(c.phrase, reader.transcribe(c.frames).text) for c in clips]
    )


def measure_signer(
    shapes: dict[str, Takes], only: str | None, real: Path, folder: Path
) -> list[float]:
    """Adapt the model to one signer, and return the numbers for that signer's row.

    They are the error rates before and after on single letters, the same on phrases, the adapted
    model's score on the real clips, and the seconds that adapting took.
    """
    rng, recordings, others = np.random.default_rng(0), TakeStore(folder / "takes"), {}
    for char, takes in shapes.items():
        takes = [takes[at] for at in rng.permutation(len(takes))]
        others[char] = takes[TAKES:]
        for take in takes[:TAKES] if char in (only or char) else ():
            recordings.add(
                char, ((hand[None], at / 30) for at, hand in enumerate(hold_still(take, rng)))
            )
    cost = command(
        "train", "spelling", recordings.folder, "--from", "builtin", "--out", folder / "m"
    )

    scored = {char: takes for char, takes in others.items() if char not in (only or "")}
    alone = [
        Clip(hold_still(take, rng), char) for char, takes in scored.items() for take in takes[:12]
    ]
    composer = Composer(Handshapes({"signer": scored}))
    phrases = [composer.improvise(rng) for _ in range(PHRASES)]
    before, after = dactylo.load("builtin"), dactylo.load_transcriber(folder / "m")
    errors = [error_rate(reader, clips) for clips in (alone, phrases) for reader in (before, after)]
    return [*errors, dactylo.evaluate(after, real).score, cost.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handshapes", type=Path, help="A handshapes file of unseen signers.")
    parser.add_argument("real", type=Path, help="A data set folder of other people's real clips.")
    parser.add_argument("--only", help="Record these letters alone, and score the rest.")
    parser.add_argument("signers", nargs="*", help="Default: all who have enough stills.")
    arguments = parser.parse_intermixed_args()
    takes = read_handshapes(arguments.handshapes).takes
    many = [name for name in takes if max(map(len, takes[name].values())) >= MIN_STILLS]

    heading("Signer", "Letters held alone", "In phrases", "Other people's real clips", "Seconds")
    results = []
    for signer in arguments.signers or many:
        letters = {char: stills for char, stills in takes[signer].items() if char.isalpha()}
        with TemporaryDirectory() as folder:
            results.append(measure_signer(letters, arguments.only, arguments.real, Path(folder)))
        show(signer, results[-1])
    show("Mean", np.mean(results, axis=0).tolist())


def show(name: str, numbers: list[float]) -> None:
    pairs = ("{:.3f} to {:.3f}".format(*numbers[at : at + 2]) for at in (0, 2))
    row(name, *pairs, f"{numbers[4]:.3f}", f"{numbers[5]:.0f}")


if __name__ == "__main__":
    main()
