"""A person's own handshapes, picked out of their recordings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from dactylo.spelling.alphabet import BLANK
from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import (
    Floats,
    Ints,
    detected,
    handedness,
    palm_size,
    upper_hand,
)
from dactylo.spelling.decoding.decoder import Decoder, StepOutputs
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.handshapes import Handshapes, Takes

_MOVING = "jz"
_STILLS_A_HOLD, _SHORTEST_HOLD = 2, 2


def extract_handshapes(clips: Iterable[Clip], decoder: Decoder) -> Handshapes:
    """Stills from the middle of each letter's hold, as a CTC model places the holds."""
    found: dict[str, list[tuple[float, list[tuple[str, Floats]]]]] = defaultdict(list)
    for clip in clips:
        hand = upper_hand(clip.frames)[::FRAMES_PER_STEP]
        known = decoder.alphabet.covers(clip.phrase)
        if known and len(clip.frames) <= MAX_WINDOW_FRAMES and detected(hand).any():
            hand = (hand - hand[:, :1]) / np.maximum(palm_size(hand), 1e-6)[:, None, None]
            stills = [(char, hand[step]) for char, step in _held(clip, hand, decoder)]
            found[clip.signer or ""].append((float(np.nanmean(handedness(hand))), stills))

    takes: dict[str, dict[str, Takes]] = defaultdict(lambda: defaultdict(list))
    for signer, own in found.items():
        usual = np.mean([side for side, _ in own])
        for side, stills in own:
            # One flat shape hardly shows which hand it is, but people rarely change hands.
            flip = np.array([1 if side + usual / 2 >= 0 else -1, 1, 1], np.float32)
            for char, still in stills:
                takes[signer][char].append(p.to_pose(flip * still[None]))
    return Handshapes({signer: dict(shapes) for signer, shapes in takes.items()})


def _held(clip: Clip, hand: Floats, decoder: Decoder) -> Iterator[tuple[str, int]]:
    """Characters with steps at which `hand`, `[steps, 21, 3]`, holds them still."""
    outputs = StepOutputs(*decoder.run(clip))
    seen, letters = detected(hand), clip.phrase.replace(" ", "")
    chances = outputs.probabilities[: len(hand)]
    rest = outputs.shown[: len(hand), [BLANK, decoder.alphabet.space_class]].sum(axis=1)
    rest = np.where(seen, rest.clip(0, 1), 1)
    # The letters that matter most are those that the model takes for others.
    own = chances[:, decoder.alphabet.classes_of(letters)]
    places = _aligned(np.log(own + 0.3 * (1 - rest[:, None]) + 1e-3), np.log(0.3 * rest + 0.01))
    speed = np.nan_to_num(np.abs(np.diff(hand, axis=0, prepend=hand[:1])).mean(axis=(1, 2)), nan=1)
    for place, char in enumerate(letters):
        steps = np.flatnonzero((places == place) & seen)
        if len(letters) == 1 and len(steps) < seen.sum() / 4:  # the model saw no letter at all
            steps = np.flatnonzero(seen)
        if char not in _MOVING and len(steps) >= _SHORTEST_HOLD:
            middle = steps[len(steps) // 5 : len(steps) - len(steps) // 5]
            for part in np.array_split(middle, _STILLS_A_HOLD):
                yield char, int(part[speed[part].argmin()])


def _aligned(letters: Floats, between: Floats) -> Ints:
    """Viterbi: each step's letter or -1, from scores `[steps, letters]` and `[steps]`."""
    scores = np.repeat(between[:, None], 2 * letters.shape[1] + 1, axis=1)
    scores[:, 1::2] = letters
    states = np.arange(scores.shape[1])
    best, moves = np.where(states == 0, 0, -np.inf), []
    for row in scores:
        padded = np.pad(best, (2, 0), constant_values=-np.inf)
        ways = np.stack([best, padded[1:-1], np.where(states % 2, padded[:-2], -np.inf)])
        best = ways.max(axis=0) + row
        moves.append(ways.argmax(axis=0))
    path = [states[-2:][best[-2:].argmax()]]
    for move in moves[:0:-1]:
        path.append(path[-1] - move[path[-1]])
    forwards = np.array(path[::-1])
    return np.where(forwards % 2, forwards // 2, -1)
