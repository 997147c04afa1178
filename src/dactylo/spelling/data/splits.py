"""Loads the training and validation splits, from a data set folder or from handshapes."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.clip import MAX_TRAINING_FRAMES, Clip
from dactylo.spelling.data.corpus import (
    CachedClip,
    load_corpus,
    unlearnable_clips,
)
from dactylo.spelling.data.dataset import SUPPLEMENTAL_FILE, Entry, read_dataset, read_supplemental
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import Handshapes, is_handshapes, read_handshapes
from dactylo.spelling.synth.scenes import SceneComposer
from dactylo.training.config import TrainingConfig

SYNTHETIC_CLIPS_PER_EPOCH = 4096
_SYNTHETIC_VALIDATION_CLIPS = 256

Group = TypeVar("Group", bound=Hashable)


@dataclass(frozen=True)
class TrainingData:
    """The training and validation clips of one run."""

    size: int
    """The number of training clips in an epoch."""
    draw: Callable[[int, np.random.Generator], Clip]
    """Returns the training clip at an index, or composes a fresh one."""
    valid: Sequence[Clip | CachedClip]
    """The clips to validate on. `shortest_first` loads them."""
    architecture: Architecture
    alphabet: str
    """The alphabet for a new model."""
    characters: set[str]
    """The characters that occur in the training clips."""
    fingerprint: str
    """A hash of the data, which a resumed run must match."""
    personal: bool = False
    """Whether these are a few recordings, supplemented with synthetic clips."""

    def shortest_first(self, clips: Sequence[Clip | CachedClip]) -> Iterator[Clip]:
        """Load the clips lazily, sorted by length so that batches need little padding."""
        clips = sorted(clips, key=lambda c: len(c.frames) if isinstance(c, Clip) else c.length)
        return map(self.load, clips)

    def load(self, clip: Clip | CachedClip) -> Clip:
        return clip if isinstance(clip, Clip) else clip.load(self.architecture)


@dataclass(frozen=True)
class DataOptions:
    """Where a run's data is, as the user gave it."""

    path: Path
    cache: ClipCache
    valid: Path | None = None
    supplemental: bool = False
    """Whether to also train on the supplemental table beside the data set's own."""


def load_training_data(
    options: DataOptions, config: TrainingConfig, architecture: Architecture
) -> TrainingData:
    """Read the data. Without `options.valid`, some of its signers are held out to validate on."""
    path, rng = options.path, np.random.default_rng(config.seed)
    loader = _Loader(architecture, options.cache, rng, config.limit)
    supplemental = read_supplemental(path, wanted=options.supplemental)
    valid = loader.load_validation(options.valid) if options.valid else []
    share = 0 if options.valid else config.valid_share
    if is_handshapes(path):
        return loader.from_handshapes(path, valid, share)
    return loader.from_dataset(path, supplemental, valid, share)


def hold_out(
    groups: Mapping[Group, set[str]], share: float, rng: np.random.Generator
) -> set[Group]:
    """Choose about `share` of the groups for validation, so that training keeps every character.

    `groups` maps each group, such as a signer, to the characters that it has.
    """
    wanted = max(1, round(share * len(groups))) if share else 0
    groups_with = Counter(char for characters in groups.values() for char in characters)
    names, held_out = list(groups), set[Group]()
    for index in rng.permutation(len(names)):
        characters = groups[names[index]]
        if len(held_out) < wanted and all(groups_with[char] > 1 for char in characters):
            held_out.add(names[index])
            groups_with.subtract(characters)
    if wanted and not held_out:
        logger.warning(
            "Nothing can be held out without losing a character, so there is no validation "
            f"and the last epoch is kept. Give other clips with {arg('valid')}."
        )
    return held_out


@dataclass(frozen=True)
class _Loader:
    architecture: Architecture
    cache: ClipCache
    rng: np.random.Generator
    limit: int | None

    def from_handshapes(
        self, path: Path, valid: Sequence[Clip | CachedClip], share: float
    ) -> TrainingData:
        """Set up training on synthetic clips, which are composed afresh for every epoch."""
        shapes = read_handshapes(path)
        characters = {signer: set(takes) for signer, takes in shapes.takes.items()}
        if held_out := hold_out(characters, share, self.rng):
            signers = ", ".join(sorted(held_out))
            logger.info(f"Validating on clips composed from unseen signers: {signers}.")
            valid = self._compose_validation(shapes.only(held_out))
        composer = SceneComposer(shapes.only({*shapes.takes, *shapes.not_spelling} - held_out))
        size = self.limit or SYNTHETIC_CLIPS_PER_EPOCH
        logger.info(f"Training on {pluralize(size, 'freshly composed clip')} an epoch.")
        alphabet = " " + shapes.characters
        return TrainingData(
            size,
            lambda _index, rng: self._compose_learnable(composer, rng),
            valid,
            self.architecture,
            alphabet,
            set(alphabet),
            _fingerprint(valid, path.read_bytes()),
        )

    def from_dataset(
        self,
        path: Path,
        supplemental: Sequence[Entry],
        valid: Sequence[Clip | CachedClip],
        share: float,
    ) -> TrainingData:
        """Load recorded clips, and split them by signer, or by clip if there is only one.

        `supplemental` rows are only trained on, so validation is the same with or without them.
        """
        dataset = read_dataset(path)
        rows = len(dataset.entries)
        # The two tables share the limit in proportion to their rows.
        limit = self.limit and math.ceil(self.limit * rows / (rows + len(supplemental)))
        readable = self._load_readable(path, self._sample(dataset.entries, limit))
        if all(clip.why_unlearnable(self.architecture) for clip in readable):
            raise DactyloError(
                f"{path} has no clip to train on: {self._describe_unlearnable(readable)}."
            )
        clips = self._drop_unlearnable(path, readable)

        by_signer = len({clip.signer for clip in clips}) > 1

        def group(clip: CachedClip) -> Hashable:
            return clip.signer if by_signer else id(clip)

        groups: dict[Hashable, set[str]] = defaultdict(set)
        for clip in clips:
            groups[group(clip)].update(clip.phrase)
        if held_out := hold_out(groups, share, self.rng):
            # Unlearnable clips too, because leaving out the hard clips would inflate the score.
            valid = [
                c for c in readable if group(c) in held_out and c.length <= MAX_TRAINING_FRAMES
            ]
            clips = [clip for clip in clips if group(clip) not in held_out]
            whose = f"by {pluralize(len(held_out), 'unseen signer')}"
            if not by_signer:
                whose = "by the same signer, which says nothing of other people"
            logger.info(f"Validating on {pluralize(len(valid), 'clip')} {whose}.")
        detail = ""
        remaining = self.limit and limit and self.limit - limit
        if supplemental := self._sample(supplemental, remaining):
            added = self._load_supplemental(supplemental, unseen=held_out if by_signer else set())
            clips, detail = clips + added, f", {len(added):,} of them from {SUPPLEMENTAL_FILE}"
        logger.info(f"Training on {pluralize(len(clips), 'clip')}{detail}.")
        return TrainingData(
            len(clips),
            lambda index, _rng: clips[index].load(self.architecture),
            valid,
            self.architecture,
            dataset.alphabet,
            {char for clip in clips for char in clip.phrase},
            _fingerprint([*clips, *valid]),
        )

    def load_validation(self, path: Path) -> Sequence[Clip | CachedClip]:
        if is_handshapes(path):
            return self._compose_validation(read_handshapes(path))
        clips = self._load_readable(path, read_dataset(path).entries)
        if long := [clip.name for clip in clips if clip.length > MAX_TRAINING_FRAMES]:
            count = pluralize(len(long), "clip")
            logger.warning(f"{path}: skipped {count} too long to validate on ({abbreviate(long)}).")
        return [clip for clip in clips if clip.length <= MAX_TRAINING_FRAMES]

    def _sample(self, entries: Sequence[Entry], count: int | None) -> list[Entry]:
        """Sample `count` entries, or all for None, and keep their order."""
        return [entries[index] for index in np.sort(self.rng.permutation(len(entries))[:count])]

    def _load_supplemental(
        self, entries: Sequence[Entry], unseen: set[Hashable]
    ) -> list[CachedClip]:
        """Load the supplemental clips, except those of the `unseen` validation signers."""
        table, kept = entries[0].row.path, [each for each in entries if each.signer not in unseen]
        if left_out := len(entries) - len(kept):
            logger.info(f"{table}: left out {pluralize(left_out, 'clip')} by the held-out signers.")
        return self._drop_unlearnable(table, self._load_readable(table, kept)) if kept else []

    def _drop_unlearnable(self, path: Path, readable: Sequence[CachedClip]) -> list[CachedClip]:
        clips = [clip for clip in readable if not clip.why_unlearnable(self.architecture)]
        if len(clips) < len(readable):
            logger.warning(f"{path}: skipped {self._describe_unlearnable(readable)}.")
        return clips

    def _describe_unlearnable(self, clips: Sequence[CachedClip]) -> str:
        return ", ".join(map(str, unlearnable_clips(clips, self.architecture)))

    def _load_readable(self, path: Path, entries: Sequence[Entry]) -> list[CachedClip]:
        """Load the clips that can be read, and warn of the rest and of missing columns."""
        corpus = load_corpus(entries, self.cache)
        if not corpus.clips:
            raise DactyloError(
                f"{path} has no clip that can be read: {abbreviate(corpus.problems)}."
            )
        for problem in corpus.problems:
            logger.warning(f"Skipped {problem}.")
        wanted = set(self.architecture.columns)
        lacking = {
            file: [name for name in names if name in wanted]
            for file, names in corpus.lacking.items()
        }
        if files := [file for file, names in lacking.items() if names]:
            logger.warning(
                f"The model also reads columns that {pluralize(len(files), 'file')} of {path} "
                f"will go without. {files[0].name} lacks {abbreviate(lacking[files[0]])}."
            )
        return corpus.clips

    def _compose_learnable(
        self, composer: Composer | SceneComposer, rng: np.random.Generator
    ) -> Clip:
        while True:
            clip = composer.improvise(rng)
            if not self.architecture.why_unlearnable(clip.phrase, len(clip.frames)):
                return clip

    def _compose_validation(self, shapes: Handshapes) -> list[Clip]:
        composer, rng = Composer(shapes), np.random.default_rng(0)
        return [self._compose_learnable(composer, rng) for _ in range(_SYNTHETIC_VALIDATION_CLIPS)]


def _fingerprint(clips: Sequence[Clip | CachedClip], extra_bytes: bytes = b"") -> str:
    digest = hashlib.sha256(extra_bytes)
    for clip in clips:
        if isinstance(clip, Clip):
            digest.update(clip.phrase.encode() + clip.frames.tobytes())
        else:
            digest.update(
                repr((clip.phrase, clip.file.digest, clip.span, clip.fps, clip.aspect)).encode()
            )
    return digest.hexdigest()
