"""Count the notes of a sideways hand and of two spellers, on real clips and altered copies."""

import argparse
import logging
from itertools import pairwise
from pathlib import Path

import numpy as np
from real_signers import recorded

import dactylo
from dactylo.spelling.data.landmarks import Floats, no_hands, upper_hand
from dactylo.spelling.input_checks import SIDEWAYS, TWO_SPELLERS, turned


def side_by_side(first: Floats, second: Floats) -> Floats:
    frames = no_hands(max(len(first), len(second)))
    frames[: len(first), 0] = upper_hand(first)
    frames[: len(second), 1] = upper_hand(second) + np.array([1.5, 0, 0])
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="data sets of one upright speller")
    clips = [clip.frames for path in parser.parse_args().data for clip in recorded(path)]
    logging.getLogger("dactylo").setLevel(logging.ERROR)
    model = dactylo.load_transcriber()
    for name, inputs, wanted in [
        ("as recorded", clips, ""),
        ("turned", [turned(clip, quarters) for clip in clips for quarters in (1, 2, 3)], SIDEWAYS),
        ("in pairs", [side_by_side(*pair) for pair in pairwise(clips)], TWO_SPELLERS),
    ]:
        with_text = [result for result in map(model.transcribe, inputs) if result.text]
        noted = sum(bool(each.note and wanted in each.note) for each in with_text)
        print(f"{name}: a note on {noted} of the {len(with_text)} clips that give text")


if __name__ == "__main__":
    main()
