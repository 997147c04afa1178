"""Extracts a person's own handshapes from their recorded clips."""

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

_MOVING_LETTERS = "jz"
_STILLS_PER_HOLD = 2
_MIN_HOLD_STEPS = 2
_ANY_LETTER_WEIGHT = 0.3
"""In the alignment, the weight of the chance that some letter is shown, or that none is."""


def extract_handshapes(clips: Iterable[Clip], decoder: Decoder) -> Handshapes:
    """Take stills from the middle of each letter's hold, which a CTC model locates."""
    # For each signer's clips: the handedness, and the stills with their characters.
    by_signer: dict[str, list[tuple[float, list[tuple[str, Floats]]]]] = defaultdict(list)
    for clip in clips:
        hand = upper_hand(clip.frames)[::FRAMES_PER_STEP]
        in_alphabet = decoder.alphabet.covers(clip.phrase)
        if in_alphabet and len(clip.frames) <= MAX_WINDOW_FRAMES and detected(hand).any():
            hand = (hand - hand[:, :1]) / np.maximum(palm_size(hand), 1e-6)[:, None, None]
            stills = [(char, hand[step]) for char, step in _still_steps(clip, hand, decoder)]
            by_signer[clip.signer or ""].append((float(np.nanmean(handedness(hand))), stills))

    takes: dict[str, dict[str, Takes]] = defaultdict(lambda: defaultdict(list))
    for signer, signer_clips in by_signer.items():
        usual_side = np.mean([side for side, _ in signer_clips])
        for side, stills in signer_clips:
            # One flat shape hardly shows which hand it is, but people rarely change hands.
            flip = np.array([1 if side + usual_side / 2 >= 0 else -1, 1, 1], np.float32)
            for char, still in stills:
                takes[signer][char].append(p.to_pose(flip * still[None]))
    return Handshapes({signer: dict(shapes) for signer, shapes in takes.items()})


def _still_steps(clip: Clip, hand: Floats, decoder: Decoder) -> Iterator[tuple[str, int]]:
    """Yield `(character, step)` where `hand`, `[steps, 21, 3]`, moves least during a hold."""
    outputs = StepOutputs(*decoder.run(clip))
    seen, letters = detected(hand), clip.phrase.replace(" ", "")
    probs = outputs.probabilities[: len(hand)]
    no_letter = outputs.shown[: len(hand), [BLANK, decoder.alphabet.space_class]].sum(axis=1)
    no_letter = np.where(seen, no_letter.clip(0, 1), 1)
    expected = probs[:, decoder.alphabet.classes_of(letters)]
    # Any letter counts a little, because the stills that matter most are those that are misread.
    letter_scores = np.log(expected + _ANY_LETTER_WEIGHT * (1 - no_letter[:, None]) + 1e-3)
    alignment = _forced_alignment(letter_scores, np.log(_ANY_LETTER_WEIGHT * no_letter + 0.01))
    speed = np.nan_to_num(np.abs(np.diff(hand, axis=0, prepend=hand[:1])).mean(axis=(1, 2)), nan=1)
    for index, char in enumerate(letters):
        steps = np.flatnonzero((alignment == index) & seen)
        if len(letters) == 1 and len(steps) < seen.sum() / 4:  # the model saw no letter at all
            steps = np.flatnonzero(seen)
        if char not in _MOVING_LETTERS and len(steps) >= _MIN_HOLD_STEPS:
            middle = steps[len(steps) // 5 : len(steps) - len(steps) // 5]
            for part in np.array_split(middle, _STILLS_PER_HOLD):
                yield char, int(part[speed[part].argmin()])


def _forced_alignment(letter_scores: Floats, gap_scores: Floats) -> Ints:
    """Return each step's position in the phrase, or -1 between letters, by Viterbi decoding.

    `letter_scores` is `[steps, letters]` and `gap_scores` is `[steps]`, both in logs.
    """
    # The states are gap, letter, gap, ..., gap. A path stays, advances, or skips a gap.
    scores = np.repeat(gap_scores[:, None], 2 * letter_scores.shape[1] + 1, axis=1)
    scores[:, 1::2] = letter_scores
    states = np.arange(scores.shape[1])
    best, backpointers = np.where(states == 0, 0, -np.inf), []
    for row in scores:
        padded = np.pad(best, (2, 0), constant_values=-np.inf)
        candidates = np.stack([best, padded[1:-1], np.where(states % 2, padded[:-2], -np.inf)])
        best = candidates.max(axis=0) + row
        backpointers.append(candidates.argmax(axis=0))
    path = [states[-2:][best[-2:].argmax()]]
    for backpointer in backpointers[:0:-1]:
        path.append(path[-1] - backpointer[path[-1]])
    state_at_step = np.array(path[::-1])
    return np.where(state_at_step % 2, state_at_step // 2, -1)
