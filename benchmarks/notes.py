"""Count how often turned copies of real clips are read upright, and two spellers are noted."""

import argparse
import logging
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from real_signers import recorded

import dactylo
from dactylo.spelling.data.landmarks import Floats, no_hands, upper_hand
from dactylo.spelling.input_checks import SIDEWAYS, TWO_SPELLERS
from dactylo.spelling.orientation import turned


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
    results = [(clip, result) for clip in clips if (result := model.transcribe(clip)).text]
    print(f"as recorded: a note on {sum(bool(each.note) for _, each in results)} of {len(results)}")
    outcomes = Counter[str]()
    for (clip, upright), quarters in product(results, (1, 2, 3)):
        result = model.transcribe(turned(clip, quarters))
        is_noted = not result.text or SIDEWAYS in (result.note or "")
        is_same = result.text == upright.text
        outcomes["the same text" if is_same else "a note" if is_noted else "another text"] += 1
    print(f"turned: {dict(outcomes)} of {outcomes.total()}")
    pairs = (model.transcribe(side_by_side(*pair)) for pair in pairwise(clips))
    noted = [TWO_SPELLERS in (each.note or "") for each in pairs if each.text]
    print(f"in pairs: a note on {sum(noted)} of the {len(noted)} clips that give text")


if __name__ == "__main__":
    main()
