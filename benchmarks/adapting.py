"""What adapting on three takes a letter does to a signer's error on their other takes.

python benchmarks/adapting.py HANDSHAPES REAL_DATA_SET [--only LETTERS] [SIGNER ...]

The takes are real stills. The clips that hold them, or string them into phrases, are synthetic.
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

TAKES, MANY, PHRASES, FRAMES = 3, 20, 100, 36


def held(take: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A still as the page would record it, `[frames, 21, 3]`, with a tracker's jitter."""
    return 0.5 + 0.1 * (to_points(take) + rng.normal(0, 0.01, (FRAMES, 21, 3)))


def error(reader: dactylo.Transcriber, clips: list[Clip]) -> float:
    return character_error_rate(
        [score_prediction(c.phrase, reader.transcribe(c.frames).text) for c in clips]
    )


def measured(shapes: dict[str, Takes], only: str | None, real: Path, folder: Path) -> list[float]:
    """Pairs of errors before and after, then the real clips' score and the seconds taken."""
    rng, recordings, others = np.random.default_rng(0), TakeStore(folder / "takes"), {}
    for char, takes in shapes.items():
        takes = [takes[at] for at in rng.permutation(len(takes))]
        others[char] = takes[TAKES:]
        for take in takes[:TAKES] if char in (only or char) else ():
            recordings.add(char, ((hand[None], at / 30) for at, hand in enumerate(held(take, rng))))
    cost = command(
        "train", "spelling", recordings.folder, "--from", "builtin", "--out", folder / "m"
    )

    scored = {char: takes for char, takes in others.items() if char not in (only or "")}
    alone = [Clip(held(take, rng), char) for char, takes in scored.items() for take in takes[:12]]
    composer = Composer(Handshapes({"signer": scored}))
    phrases = [composer.improvise(rng) for _ in range(PHRASES)]
    before, after = dactylo.load("builtin"), dactylo.load_transcriber(folder / "m")
    errors = [error(reader, clips) for clips in (alone, phrases) for reader in (before, after)]
    return [*errors, dactylo.evaluate(after, real).score, cost.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handshapes", type=Path)
    parser.add_argument("real", type=Path)
    parser.add_argument("--only", help="Record these letters alone, and score the rest.")
    parser.add_argument("signers", nargs="*")
    arguments = parser.parse_intermixed_args()
    takes = read_handshapes(arguments.handshapes).takes
    many = [name for name in takes if max(map(len, takes[name].values())) >= MANY]

    heading("Signer", "Letters held alone", "In phrases", "Other people's real clips", "Seconds")
    results = []
    for signer in arguments.signers or many:
        letters = {char: own for char, own in takes[signer].items() if char.isalpha()}
        with TemporaryDirectory() as folder:
            results.append(measured(letters, arguments.only, arguments.real, Path(folder)))
        show(signer, results[-1])
    show("Mean", np.mean(results, axis=0).tolist())


def show(name: str, figures: list[float]) -> None:
    pairs = ("{:.3f} to {:.3f}".format(*figures[at : at + 2]) for at in (0, 2))
    row(name, *pairs, f"{figures[4]:.3f}", f"{figures[5]:.0f}")


if __name__ == "__main__":
    main()
