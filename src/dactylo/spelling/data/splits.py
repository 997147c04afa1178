"""Where training's clips come from: a data set folder, or handshapes composed on the fly."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from dactylo.errors import DactyloError, abbreviate, logger, pluralize
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.corpus import (
    MAX_TRAINING_FRAMES,
    CachedClip,
    load_corpus,
    unlearnable_clips,
)
from dactylo.spelling.data.dataset import SUPPLEMENTAL_FILE, Entry, read_dataset, read_supplemental
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import Handshapes, is_handshapes, read_handshapes
from dactylo.training.config import TrainingConfig

SYNTHETIC_CLIPS_PER_EPOCH = 4096
_COMPOSED_TO_VALIDATE = 256

Group = TypeVar("Group", bound=Hashable)


@dataclass(frozen=True)
class TrainingData:
    """`size` clips an epoch. `draw` gives the one at an index, or composes a fresh one."""

    size: int
    draw: Callable[[int, np.random.Generator], Clip]
    valid: Sequence[Clip | CachedClip]
    """The clips to validate on. `shortest_first` loads them."""
    architecture: Architecture
    alphabet: str
    """What a new model should read."""
    characters: set[str]
    """What the training clips do hold."""
    fingerprint: str
    personal: bool = False
    """Whether it is a few recordings, eked out with composed clips."""

    def shortest_first(self, clips: Sequence[Clip | CachedClip]) -> Iterator[Clip]:
        """Load the clips one at a time, in an order that leaves batches little padding."""
        clips = sorted(clips, key=lambda c: len(c.frames) if isinstance(c, Clip) else c.length)
        return (c if isinstance(c, Clip) else c.load(self.architecture) for c in clips)


@dataclass(frozen=True)
class DataOptions:
    """The data that a user names."""

    path: Path
    cache: ClipCache
    valid: Path | None = None
    supplemental: bool = False
    """Whether to train on the supplemental table beside the data set's own too."""


def load_training_data(
    options: DataOptions, settings: TrainingConfig, architecture: Architecture
) -> TrainingData:
    """Read the data. Without `options.valid`, some of its signers are held out to validate on."""
    path, rng = options.path, np.random.default_rng(settings.seed)
    loader = _Loader(architecture, options.cache, rng, settings.limit)
    extra = read_supplemental(path, wanted=options.supplemental)
    given = loader.to_validate(options.valid) if options.valid else []
    share = 0 if options.valid else settings.valid_share
    if is_handshapes(path):
        return loader.composed(path, given, share)
    return loader.recorded(path, extra, given, share)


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
        logger.warning(
            "Nothing can be held out without losing a character, so there is no validation "
            "and the last epoch is kept. Give other clips with --valid."
        )
    return held


@dataclass(frozen=True)
class _Loader:
    architecture: Architecture
    cache: ClipCache
    rng: np.random.Generator
    limit: int | None

    def composed(
        self, path: Path, valid: Sequence[Clip | CachedClip], share: float
    ) -> TrainingData:
        shapes = read_handshapes(path)
        if held := hold_out(
            {name: set(own) for name, own in shapes.takes.items()}, share, self.rng
        ):
            signers = ", ".join(sorted(held))
            logger.info(f"Validating on clips composed from unseen signers: {signers}.")
            valid = self._compose_to_validate(shapes.only(held))
        composer = Composer(shapes.only(shapes.takes.keys() - held), varied=True)
        size = self.limit or SYNTHETIC_CLIPS_PER_EPOCH
        logger.info(f"Training on {pluralize(size, 'freshly composed clip')} an epoch.")
        alphabet = " " + shapes.characters
        return TrainingData(
            size,
            lambda _index, rng: self._improvised(composer, rng),
            valid,
            self.architecture,
            alphabet,
            set(alphabet),
            _fingerprint(valid, path.read_bytes()),
        )

    def recorded(
        self, path: Path, extra: Sequence[Entry], valid: Sequence[Clip | CachedClip], share: float
    ) -> TrainingData:
        """`extra` rows are only trained on, so that validation is the same with them or without."""
        dataset = read_dataset(path)
        rows = len(dataset.entries)
        limit = self.limit and math.ceil(self.limit * rows / (rows + len(extra)))
        readable = self._readable(path, self._sample(dataset.entries, limit))
        if all(clip.why_unlearnable(self.architecture) for clip in readable):
            raise DactyloError(f"{path} has no clip to train on: {self._flaws(readable)}.")
        clips = self._learnable(path, readable)

        by_signer = len({clip.signer for clip in clips}) > 1

        def group(clip: CachedClip) -> Hashable:
            return clip.signer if by_signer else id(clip)

        groups: dict[Hashable, set[str]] = defaultdict(set)
        for clip in clips:
            groups[group(clip)].update(clip.phrase)
        if held := hold_out(groups, share, self.rng):
            # Flawed clips too, as a score without a signer's hard clips would flatter.
            valid = [c for c in readable if group(c) in held and c.length <= MAX_TRAINING_FRAMES]
            clips = [clip for clip in clips if group(clip) not in held]
            whose = f"by {pluralize(len(held), 'unseen signer')}"
            if not by_signer:
                whose = "by the same signer, which says nothing of other people"
            logger.info(f"Validating on {pluralize(len(valid), 'clip')} {whose}.")
        among = ""
        if extra := self._sample(extra, self.limit and limit and self.limit - limit):
            added = self._supplemental(extra, unseen=held if by_signer else set())
            clips, among = clips + added, f", {len(added):,} of them from {SUPPLEMENTAL_FILE}"
        logger.info(f"Training on {pluralize(len(clips), 'clip')}{among}.")
        return TrainingData(
            len(clips),
            lambda index, _rng: clips[index].load(self.architecture),
            valid,
            self.architecture,
            dataset.alphabet,
            {char for clip in clips for char in clip.phrase},
            _fingerprint([*clips, *valid]),
        )

    def to_validate(self, path: Path) -> Sequence[Clip | CachedClip]:
        if is_handshapes(path):
            return self._compose_to_validate(read_handshapes(path))
        clips = self._readable(path, read_dataset(path).entries)
        if long := [clip.name for clip in clips if clip.length > MAX_TRAINING_FRAMES]:
            count = pluralize(len(long), "clip")
            logger.warning(f"{path}: skipped {count} too long to validate on ({abbreviate(long)}).")
        return [clip for clip in clips if clip.length <= MAX_TRAINING_FRAMES]

    def _sample(self, entries: Sequence[Entry], count: int | None) -> list[Entry]:
        return [entries[at] for at in np.sort(self.rng.permutation(len(entries))[:count])]

    def _supplemental(self, entries: Sequence[Entry], unseen: set[Hashable]) -> list[CachedClip]:
        """The clips to add, which must not show the signers who are to stay `unseen`."""
        table, kept = entries[0].row.path, [each for each in entries if each.signer not in unseen]
        if left_out := len(entries) - len(kept):
            logger.info(f"{table}: left out {pluralize(left_out, 'clip')} by the held-out signers.")
        return self._learnable(table, self._readable(table, kept)) if kept else []

    def _learnable(self, path: Path, readable: Sequence[CachedClip]) -> list[CachedClip]:
        clips = [clip for clip in readable if not clip.why_unlearnable(self.architecture)]
        if len(clips) < len(readable):
            logger.warning(f"{path}: skipped {self._flaws(readable)}.")
        return clips

    def _flaws(self, clips: Sequence[CachedClip]) -> str:
        return ", ".join(map(str, unlearnable_clips(clips, self.architecture)))

    def _readable(self, path: Path, entries: Sequence[Entry]) -> list[CachedClip]:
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

    def _improvised(self, composer: Composer, rng: np.random.Generator) -> Clip:
        while True:
            clip = composer.improvise(rng)
            if not self.architecture.why_unlearnable(clip.phrase, len(clip.frames)):
                return clip

    def _compose_to_validate(self, shapes: Handshapes) -> list[Clip]:
        composer, rng = Composer(shapes), np.random.default_rng(0)
        return [self._improvised(composer, rng) for _ in range(_COMPOSED_TO_VALIDATE)]


def _fingerprint(clips: Sequence[Clip | CachedClip], more: bytes = b"") -> str:
    digest = hashlib.sha256(more)
    for clip in clips:
        if isinstance(clip, Clip):
            digest.update(clip.phrase.encode() + clip.frames.tobytes())
        else:
            digest.update(
                repr((clip.phrase, clip.file.digest, clip.span, clip.fps, clip.aspect)).encode()
            )
    return digest.hexdigest()
