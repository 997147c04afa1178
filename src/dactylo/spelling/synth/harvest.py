"""Extracting handshapes: from photos and videos of single letters, and from recorded phrases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, abbreviate, logger, pluralize
from dactylo.progress import progress
from dactylo.spelling.alphabet import BLANK
from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.files import has_landmarks
from dactylo.spelling.data.folders import require_letter, signers_of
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
from dactylo.spelling.synth.handshapes import POINT_COLUMNS, UNKNOWN_SIGNER, Handshapes, Takes
from dactylo.spelling.video.tracking import Footage, Tracking


def collect_handshapes(files: Sequence[Path], hand_model: Path | None) -> pa.Table:
    """Return a row for each photo's hand, and a take of many rows for each video's.

    A file's folder names its letter. Files without a hand are counted and left out.
    """
    letters = [require_letter(file) for file in files]
    if landmarks := next(filter(has_landmarks, files), None):
        raise DactyloError(f"{landmarks} is not a photo or a video. Move it out of its folder.")
    takes, without_hand = [], []
    with Tracking(map(Footage, files), hand_model) as tracking, progress("Tracking") as advance:
        for number, (file, signer) in enumerate(zip(files, signers_of(files), strict=True)):
            advance(number / len(files), f"{number:,} of {pluralize(len(files), 'file')}")
            with tracking.next() as video:
                hands = upper_hand(video.all_frames())[: 1 if video.is_photo else None]
            hands, aspect = hands[detected(hands)], video.aspect
            kind = "photo" if video.is_photo else "video"
            about = {"signer": signer or UNKNOWN_SIGNER, "label": letters[number], "take": number}
            if len(hands):
                takes.append(
                    (about | {"aspect": aspect, "tracked_from": kind}, hands * [1, aspect, 1])
                )
            else:
                without_hand.append(file)
    if not takes:
        raise DactyloError(f"No hand was found in {abbreviate(files)}.")
    if without_hand:
        count = pluralize(len(without_hand), "file")
        logger.warning(f"Skipped {count} in which no hand was found: {abbreviate(without_hand)}.")
    if lost := sorted(set(letters) - {about["label"] for about, _ in takes}):
        logger.warning(f"No hand is left for {', '.join(lost)}. Photograph those again.")

    rows = [about | {"frame": frame} for about, hands in takes for frame in range(len(hands))]
    points = np.concatenate([hands for _, hands in takes]).astype(np.float32)
    columns = points.transpose(2, 1, 0).reshape(len(POINT_COLUMNS), -1)
    about_rows = {name: [row[name] for row in rows] for name in rows[0]}
    return pa.table(about_rows | dict(zip(POINT_COLUMNS, columns, strict=True)))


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
