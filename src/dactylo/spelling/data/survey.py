"""Collects a data set's statistics and problems, for `inspect`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dactylo.display import Displayable
from dactylo.progress import with_progress
from dactylo.spelling.data.arrays import clean_landmarks
from dactylo.spelling.data.cache import (
    CachedClip,
    ClipCache,
    Problem,
    load_corpus,
    unlearnable_clips,
)
from dactylo.spelling.data.dataset import (
    ClipSource,
    alphabet_of,
    group_by_file,
    read_entries,
    read_supplemental,
)
from dactylo.spelling.data.landmarks import Floats, detected, handedness, palm_size
from dactylo.spelling.models.registry import all_presets


@dataclass(frozen=True)
class Spread:
    """The minimum, median, mean and maximum of some counts."""

    least: int
    median: float
    mean: float
    most: int


@dataclass(frozen=True)
class DataSetInfo(Displayable):
    """A data set's statistics.

    `clips` counts the table's rows. The statistics on frames cover only the clips that can be read.
    """

    clips: int
    files: int
    signers: int
    by_signer: dict[str, int]
    frames: Spread | None
    """The number of frames in a clip, as stored."""
    phrase_length: Spread | None
    empty_frames: float
    """The share of frames without a hand."""
    handedness: dict[str, int]
    """The number of clips by spelling hand. A mirrored recording counts for the other hand."""
    characters: dict[str, int]
    unused_characters: str
    """The alphabet's characters that occur in no phrase."""
    with_body: int
    """The number of clips whose files have every column of the lips and arms."""
    problems: tuple[Problem, ...]


def survey(path: ClipSource, cache: ClipCache) -> DataSetInfo:
    """Read a data set through the cache, and summarise it."""
    entries = read_entries(path)
    read_supplemental(path, wanted=False)
    alphabet, corpus = alphabet_of(entries), load_corpus(entries, cache)
    clips, characters = corpus.clips, Counter("".join(entry.phrase for entry in entries))
    signers = Counter(entry.signer for entry in entries if entry.signer is not None)
    lengths = [clip.span.frames for clip in clips]
    sides = Counter(
        _spelling_side(c.file.clip(c.span).frames)
        for c in with_progress(clips, len(clips), "Reading")
    )
    return DataSetInfo(
        clips=len(entries),
        files=len(group_by_file(entries)),
        signers=len(signers),
        by_signer=dict(signers.most_common()),
        frames=_spread(lengths),
        phrase_length=_spread([len(entry.phrase) for entry in entries if entry.phrase]),
        empty_frames=sum(c.span.frames - c.span.with_hand for c in clips) / max(1, sum(lengths)),
        handedness={side: sides[side] for side in ("right", "left", "none")},
        characters=dict(sorted(characters.items())),
        unused_characters="".join(char for char in alphabet if char not in characters),
        with_body=sum(not (clip.tracked or clip.file.lacking) for clip in clips),
        problems=(*corpus.problems, *_find_problems(clips, alphabet)),
    )


def _find_problems(clips: Sequence[CachedClip], alphabet: str) -> list[Problem]:
    uses = Counter((clip.file, clip.span) for clip in clips)
    by_cause = {
        "without a phrase": [clip for clip in clips if not clip.phrase],
        "with a character outside the alphabet": [c for c in clips if {*c.phrase} - {*alphabet}],
        "listed more than once": [clip for clip in clips if uses[clip.file, clip.span] > 1],
    }
    problems = [
        Problem(cause, tuple(c.name for c in affected))
        for cause, affected in by_cause.items()
        if affected
    ]
    unlearnable: dict[str, Problem] = {}
    for preset in all_presets().values():
        for problem in unlearnable_clips(clips, preset.architecture):
            unlearnable.setdefault(problem.cause, problem)
    return [*problems, *unlearnable.values()]


def _spelling_side(frames: Floats) -> str:
    """Tell left from right by the upper hand's shape, as a file's own labels are unreliable."""
    frames = clean_landmarks(frames)
    seen = detected(frames)
    if not seen.any():
        return "none"
    upper = np.where(seen, frames[:, :, 0, 1], np.inf).argmin(axis=1)
    hands = frames[np.arange(len(frames)), upper][seen.any(axis=1)]
    hands = (hands - hands[:, :1]) / np.maximum(palm_size(hands), 1e-6)[:, None, None]
    return "right" if handedness(hands).sum() >= 0 else "left"


def _spread(values: Sequence[int]) -> Spread | None:
    if not values:
        return None
    return Spread(min(values), float(np.median(values)), float(np.mean(values)), max(values))
