"""Where training's clips come from: a data set folder, or handshapes composed on the fly."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from dactylo.errors import DactyloError, counted, notes
from dactylo.progress import progress
from dactylo.spelling.clip import LONGEST_WINDOW, Clip, fits
from dactylo.spelling.compose.composer import Composer
from dactylo.spelling.compose.handshapes import Handshapes, is_handshapes, read_handshapes
from dactylo.spelling.landmarks import FPS, detected, no_hands
from dactylo.spelling.read.dataset import Entry, read_dataset, stored_clips
from dactylo.spelling.video.tracker import track
from dactylo.training.settings import Settings

COMPOSED_AN_EPOCH = 4096
_COMPOSED_TO_VALIDATE = 256
_LONGEST_TO_TRAIN = 2 * LONGEST_WINDOW

Group = TypeVar("Group", bound=Hashable)


@dataclass(frozen=True)
class TrainingData:
    """`size` clips an epoch. `draw` gives the one at an index, or composes a fresh one."""

    size: int
    draw: Callable[[int, np.random.Generator], Clip]
    valid: list[Clip]
    alphabet: str
    """What a new model should read."""
    characters: set[str]
    """What the training clips do hold."""
    fingerprint: str


def load_data(path: Path, valid: Path | None, settings: Settings) -> TrainingData:
    """Read `path`. Without `valid`, some of its signers are held out to validate on."""
    rng = np.random.default_rng(settings.seed)
    given = _validation_clips(valid) if valid else []
    share = 0 if valid else settings.valid_share
    if is_handshapes(path):
        return _composed(path, given, share, settings.limit, rng)
    return _recorded(path, given, share, settings.limit, rng)


def hold_out(
    groups: Mapping[Group, set[str]], share: float, rng: np.random.Generator
) -> set[Group]:
    """About `share` of the groups, given with their characters, but no character's last source."""
    wanted = max(1, round(share * len(groups))) if share else 0
    sources = Counter(char for characters in groups.values() for char in characters)
    names, held = list(groups), set[Group]()
    for index in rng.permutation(len(names)):
        characters = groups[names[index]]
        if len(held) < wanted and all(sources[char] > 1 for char in characters):
            held.add(names[index])
            sources.subtract(characters)
    if wanted and not held:
        notes.warning(
            "Nothing can be held out without losing a character, so there is no validation "
            "and the last epoch is kept. Give other clips with --valid."
        )
    return held


def _composed(
    path: Path, valid: list[Clip], share: float, limit: int | None, rng: np.random.Generator
) -> TrainingData:
    shapes = read_handshapes(path)
    if held := hold_out({name: set(own) for name, own in shapes.takes.items()}, share, rng):
        notes.info(f"Validating on clips composed from unseen signers: {', '.join(sorted(held))}.")
        valid = _compose_to_validate(shapes.only(held))
    composer = Composer(shapes.only(shapes.takes.keys() - held), varied=True)
    size = limit or COMPOSED_AN_EPOCH
    notes.info(f"Training on {counted(size, 'freshly composed clip')} an epoch.")
    alphabet = " " + shapes.characters
    return TrainingData(
        size,
        lambda _index, rng: composer.improvise(rng),
        valid,
        alphabet,
        set(alphabet),
        _fingerprint(valid, path.read_bytes()),
    )


def _recorded(
    path: Path, valid: list[Clip], share: float, limit: int | None, rng: np.random.Generator
) -> TrainingData:
    dataset = read_dataset(path)
    chosen = np.sort(rng.permutation(len(dataset.entries))[:limit])
    clips = _trainable(path, _load([dataset.entries[index] for index in chosen]))

    by_signer = len({clip.signer for clip in clips}) > 1
    keys = [clip.signer if by_signer else index for index, clip in enumerate(clips)]
    groups: dict[str | int | None, set[str]] = defaultdict(set)
    for key, clip in zip(keys, clips, strict=True):
        groups[key].update(clip.phrase)
    if held := hold_out(groups, share, rng):
        valid = [clip for key, clip in zip(keys, clips, strict=True) if key in held]
        clips = [clip for key, clip in zip(keys, clips, strict=True) if key not in held]
        whose = f"by {counted(len(held), 'unseen signer')}"
        if not by_signer:
            whose = "by the same signer, which flatters the score"
        notes.info(f"Validating on {counted(len(valid), 'clip')} {whose}.")
    notes.info(f"Training on {counted(len(clips), 'clip')}.")
    return TrainingData(
        len(clips),
        lambda index, _rng: clips[index],
        valid,
        dataset.alphabet,
        {char for clip in clips for char in clip.phrase},
        _fingerprint(clips + valid),
    )


def _validation_clips(path: Path) -> list[Clip]:
    if is_handshapes(path):
        return _compose_to_validate(read_handshapes(path))
    return _load(read_dataset(path).entries)


def _compose_to_validate(shapes: Handshapes) -> list[Clip]:
    composer, rng = Composer(shapes), np.random.default_rng(0)
    return [composer.improvise(rng) for _ in range(_COMPOSED_TO_VALIDATE)]


def _load(entries: Sequence[Entry]) -> list[Clip]:
    clips: list[Clip] = []
    with progress("Reading clips") as advance:
        for position, frames in stored_clips(entries):
            entry = entries[position]
            if frames is None:
                frames = np.concatenate([no_hands(0), *track(entry.path)])
            clips.append(Clip(frames, entry.phrase, entry.signer))
            advance(len(clips) / len(entries), "")
    return clips


def _trainable(path: Path, clips: Sequence[Clip]) -> list[Clip]:
    """The clips that can be learned from. The others are counted by cause."""
    flaws = [_flaw(clip) for clip in clips]
    counts = Counter(filter(None, flaws))
    summary = ", ".join(f"{counted(count, 'clip')} {flaw}" for flaw, count in counts.items())
    if all(flaws):
        raise DactyloError(f"{path} has no clip to train on: {summary}.")
    if summary:
        notes.warning(f"{path}: skipped {summary}.")
    return [clip for clip, flaw in zip(clips, flaws, strict=True) if not flaw]


def _flaw(clip: Clip) -> str | None:
    if not fits(clip.phrase, len(clip.frames)):
        return "too short for the phrase"
    if not detected(clip.frames).any():
        return "without a hand"
    if len(clip.frames) > _LONGEST_TO_TRAIN:
        return f"longer than {_LONGEST_TO_TRAIN // FPS} seconds"
    return None


def _fingerprint(clips: Sequence[Clip], more: bytes = b"") -> str:
    digest = hashlib.sha256(more)
    for clip in clips:
        digest.update(clip.phrase.encode() + clip.frames.tobytes())
    return digest.hexdigest()
