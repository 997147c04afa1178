"""Scores a model on synthetic addresses, numbers and names, composed from unseen hands."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
from rapidfuzz.distance import Levenshtein

import dactylo
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.results import Prediction
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes

CLIPS = 300
PACES = {"fluent": 0.2, "quick": 0.35, "everyday": 0.7, "learner": 2.5}
"""Seconds for each letter."""

FIRST = "anna bill carmen dmitri emma fatima greg hannah isaac kofi lee maxwell nguyen otto pippa"
LAST = "abbott brooks chavarria dwyer fox gupta hill kowalski murray okafor quinn vaughn webb"
STREETS = "apple beech college dover elm fairview hollow kennedy maple oxford queen sunny willow"
ROADS = "road street lane ave hill court way"


def digits(random: Random, *lengths: int) -> str:
    return " ".join("".join(random.choices("0123456789", k=length)) for length in lengths)


def one_of_each(random: Random, *lists: str) -> str:
    return " ".join(random.choice(words.split()) for words in lists)


KINDS: dict[str, Callable[[Random], str]] = {
    "addresses": lambda r: f"{digits(r, r.randint(1, 4))} {one_of_each(r, STREETS, ROADS)}",
    "numbers": lambda r: digits(r, *r.choice([(3, 3, 4), (5,), (4, 4), (7,)])),
    "names": lambda r: one_of_each(r, FIRST, LAST),
}


def main(handshapes: Path, model: str) -> None:
    composer, reader = Composer(read_handshapes(handshapes)), dactylo.load_transcriber(model)
    random, rng = Random(0), np.random.default_rng(0)

    def read(phrase: str, pace: float | None = None) -> Prediction:
        clip = composer.spell(phrase, rng, pace)
        return score_prediction(phrase, reader.transcribe(clip.frames).text, clip.signer)

    groups = {kind: [read(make(random)) for _ in range(CLIPS)] for kind, make in KINDS.items()}
    groups["all"] = everything = [each for group in groups.values() for each in group]
    sample = [each.phrase for each in everything[::6]]
    for name, pace in PACES.items():
        groups[f"{name}, {pace} s a letter"] = [read(phrase, pace) for phrase in sample]
    for name, group in groups.items():
        result = compute_metrics(group)
        print(f"{name:28} {result.score:.3f} on {result.clips} clips, {result.exact:.0%} exact")

    by_signer = compute_metrics(everything).by_signer.values()
    print(f"by signer: {min(by_signer):.2f} to {max(by_signer):.2f}")
    edits = Counter(
        (
            "" if edit.tag == "insert" else each.phrase[edit.src_pos],
            "" if edit.tag == "delete" else each.text[edit.dest_pos],
        )
        for each in everything
        for edit in Levenshtein.editops(each.phrase, each.text)
    )
    print("commonest errors:", ", ".join(f"{a!r}>{b!r} {n}" for (a, b), n in edits.most_common(14)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handshapes", type=Path, help="A handshapes file of unseen signers.")
    parser.add_argument(
        "model", nargs="?", default="builtin", help="A model folder. Default: builtin."
    )
    main(**vars(parser.parse_args()))
