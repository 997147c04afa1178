"""The clips that a run trains and validates on. Start at `load_training_data`, at the end.

`RecordedSplits` makes them from a data set, and `ComposedSplits` from handshapes or photos.
"""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeGuard, TypeVar

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.cache import CachedClip, ClipCache, load_corpus, unlearnable_clips
from dactylo.spelling.data.clip import MAX_TRAINING_FRAMES, Clip
from dactylo.spelling.data.dataset import (
    SUPPLEMENTAL_FILE,
    ClipSource,
    Entry,
    is_letter_folder,
    name_of,
    read_dataset,
    read_supplemental,
)
from dactylo.spelling.data.folders import is_handshapes, is_tracked_handshapes, list_files
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import (
    Handshapes,
    Takes,
    as_handshapes,
    read_handshapes,
    with_average_shapes,
)
from dactylo.spelling.synth.harvest import collect_handshapes
from dactylo.spelling.synth.scenes import SceneComposer
from dactylo.tables.parquet import read_parquet
from dactylo.training.config import DEFAULT_VALID_SHARE, TrainingOptions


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
    """Whether too little is held out to choose by, so that the last epoch is kept."""
    from_photos: bool = False
    """Whether the clips are composed from a user's photos of each letter."""
    is_tracked: bool = False
    """Whether the hands were found in videos."""

    @property
    def is_derived(self) -> bool:
        """As `Identity.is_derived`."""
        is_composed = any(isinstance(clip, Clip) for clip in self.valid)
        return self.is_tracked or self.from_photos or is_composed

    def shortest_first(self, clips: Sequence[Clip | CachedClip]) -> Iterator[Clip]:
        """Load the clips lazily, sorted by length so that batches need little padding."""
        clips = sorted(clips, key=lambda c: len(c.frames) if isinstance(c, Clip) else c.length)
        return map(self.load, clips)

    def load(self, clip: Clip | CachedClip) -> Clip:
        return clip if isinstance(clip, Clip) else clip.load(self.architecture)


def _fingerprint_of(clips: Iterable[Clip | CachedClip], handshapes: bytes = b"") -> str:
    """Hash recorded clips, and the handshapes that stand for all composed ones."""
    digest = hashlib.sha256(handshapes)
    for clip in clips:
        if isinstance(clip, CachedClip):
            digest.update(
                repr((clip.phrase, clip.file.digest, clip.span, clip.fps, clip.aspect)).encode()
            )
    return digest.hexdigest()


_MIN_TO_HOLD_OUT = 4
"""With fewer people, or photos of a letter, the model needs them all."""

Group = TypeVar("Group", bound=Hashable)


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


def check_fold(fold: object, valid: object, valid_share: float) -> str | None:
    """Check the argument `fold` against the other ways to validate, and return it as "K/N"."""
    if fold is None:
        return None
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", str(fold).replace(" ", ""))
    index, count = map(int, found.groups()) if found else (0, 0)
    if not 1 <= index <= count or count < 2:
        raise DactyloError(
            f"{arg('fold')} is {fold}. Give one of two or more folds, counted from 1: "
            f"{arg('fold', '2/5')} holds out the second fifth of the signers."
        )
    if valid is not None or valid_share != DEFAULT_VALID_SHARE:
        other = arg("valid_share" if valid is None else "valid")
        raise DactyloError(f"{arg('fold')} chooses the clips to validate on. Leave out {other}.")
    return f"{index}/{count}"


def signers_in_fold(signers: Iterable[str | None], fold: str) -> set[str]:
    """Cut the sorted signers into equal runs, and return one. No seed changes a fold."""
    index, count = map(int, fold.split("/"))
    names = sorted(set(filter(None, signers)), key=lambda name: (len(name), name))  # 9 before 10
    if len(names) < count:
        raise DactyloError(
            f"{arg('fold', fold)} needs {count} signers, and the data names {len(names)}. "
            f"Use fewer folds, or {arg('valid_share')}."
        )
    return set(np.array_split(names, count)[index - 1].tolist())


def hold_out_photos(
    shapes: Handshapes, share: float, rng: np.random.Generator, fold: str | None = None
) -> tuple[Handshapes, Handshapes | None]:
    """Split off about `share` of the people or, if they are few, of each letter's photos."""
    if not share:
        return shapes, None
    complete = {
        name: set(takes)
        for name, takes in shapes.takes.items()
        if len(takes) == len(shapes.characters)
    }
    if fold or len(complete) >= _MIN_TO_HOLD_OUT:
        people = signers_in_fold(complete, fold) if fold else hold_out(complete, share, rng)
        names = abbreviate(sorted(people))
        logger.info(f"Validating on clips composed from the photos of {names}.")
        return shapes.only(shapes.takes.keys() - people), shapes.only(people)

    spare = set()
    for char in shapes.characters:
        photos = [
            (name, char, number)
            for name, takes in shapes.takes.items()
            for number in range(len(takes.get(char, [])))
        ]
        if len(photos) < _MIN_TO_HOLD_OUT:
            return shapes, None
        count = min(max(1, round(share * len(photos))), len(photos) - 1)
        spare |= {photos[index] for index in rng.permutation(len(photos))[:count]}
    logger.info(
        f"Validating on clips composed from {pluralize(len(spare), 'held-out photo')}, which may "
        "show the same people as the others."
    )

    def part(is_spare: bool) -> Handshapes:
        takes: dict[str, dict[str, Takes]] = {}
        for name, by_char in shapes.takes.items():
            for char, each in by_char.items():
                for number, take in enumerate(each):
                    if ((name, char, number) in spare) == is_spare:
                        takes.setdefault(name, {}).setdefault(char, []).append(take)
        return replace(shapes, takes=takes)

    return part(is_spare=False), part(is_spare=True)


@dataclass(frozen=True)
class RecordedSplits:
    architecture: Architecture
    cache: ClipCache
    rng: np.random.Generator
    limit: int | None
    fold: str | None
    known_characters: str
    """Those of the model that the run starts from."""

    def from_dataset(
        self,
        source: ClipSource,
        supplemental: Sequence[Entry],
        valid: Sequence[Clip | CachedClip],
        share: float,
    ) -> TrainingData:
        """Load recorded clips, and split them by signer, or by clip if there is only one.

        `supplemental` rows are only trained on, so validation is the same with or without them.
        """
        path, dataset = name_of(source), read_dataset(source, self.known_characters)
        rows, signers = len(dataset.entries), (entry.signer for entry in dataset.entries)
        # From the whole table, so that every model and every limit has the same folds.
        in_fold = set[Hashable](signers_in_fold(signers, self.fold) if self.fold else ())
        # The two tables share the limit in proportion to their rows.
        limit = self.limit and math.ceil(self.limit * rows / (rows + len(supplemental)))
        readable = self._load_readable(path, self._sample(dataset.entries, limit))
        if all(clip.why_unlearnable(self.architecture) for clip in readable):
            raise DactyloError(
                f"{path} has no clip to train on: {self._describe_unlearnable(readable)}."
            )
        clips = self._drop_unlearnable(path, readable)

        by_signer = bool(in_fold) or len({clip.signer for clip in clips}) > 1

        def group(clip: CachedClip) -> Hashable:
            return clip.signer if by_signer else id(clip)

        groups: dict[Hashable, set[str]] = defaultdict(set)
        for clip in clips:
            groups[group(clip)].update(clip.phrase)
        if in_fold and not (groups.keys() & in_fold and groups.keys() - in_fold):
            raise DactyloError(
                f"{arg('fold', self.fold)} leaves no clip to train on, or none to validate on. "
                "Use more clips, or fewer folds."
            )
        if held_out := in_fold or hold_out(groups, share, self.rng):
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
            _fingerprint_of([*clips, *valid]),
            is_tracked=any(isinstance(c, CachedClip) and c.tracked for c in [*clips, *valid]),
        )

    def load_validation(self, source: ClipSource) -> list[CachedClip]:
        path = name_of(source)
        clips = self._load_readable(path, read_dataset(source).entries)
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


_CLIPS_PER_EPOCH = 4096
_FINE_TUNING_CLIPS_PER_EPOCH = 512
_VALIDATION_CLIPS = 256


class KnownAlphabet(NamedTuple):
    """What the model that a run starts from already reads."""

    characters: str
    """Those that it keeps, which are none if it gets a new alphabet."""
    is_asl: bool


@dataclass(frozen=True)
class ComposedSplits:
    architecture: Architecture
    hand_model: Path | None
    rng: np.random.Generator
    limit: int | None
    fold: str | None
    start: KnownAlphabet | None

    def from_photos(
        self, path: Path, valid: Sequence[Clip | CachedClip], share: float
    ) -> TrainingData:
        """Set up training on clips that are composed from photos of an alphabet."""
        start, table = self.start or KnownAlphabet("", is_asl=False), self._read_handshapes(path)
        shapes = replace(as_handshapes(table, path), is_asl=start.is_asl)
        if len(shapes.characters) < 2 and not start.characters:
            raise DactyloError(f"{path} shows only {shapes.characters!r}. An alphabet needs more.")
        shapes, held_out = hold_out_photos(shapes, share, self.rng, self.fold)
        is_unseen = bool(valid or held_out)
        if not valid:
            if not held_out:
                logger.warning(
                    "No photo is held out, so the scores are for varied copies of the training "
                    f"hands, and flatter the model. Give another person's with {arg('valid')}."
                )
            valid = self._compose_validation(held_out or shapes, varied=not held_out)
        if lacking := "".join(c for c in start.characters.strip() if c not in shapes.characters):
            if start.is_asl:
                shapes = with_average_shapes(shapes, lacking)
            else:
                logger.warning(f"{path} lacks {lacking!r}, which the model will forget.")
        size = _FINE_TUNING_CLIPS_PER_EPOCH if self.start else _CLIPS_PER_EPOCH
        data = self._composed(shapes, shapes.characters, size, valid, _as_bytes(table))
        return replace(data, personal=not is_unseen, from_photos=True)

    def from_handshapes(
        self, path: Path, valid: Sequence[Clip | CachedClip], share: float
    ) -> TrainingData:
        """Set up training on synthetic clips, which are composed afresh for every epoch."""
        shapes = read_handshapes(path)
        characters = {signer: set(takes) for signer, takes in shapes.takes.items()}
        in_fold = self.fold and signers_in_fold(characters, self.fold)
        if held_out := in_fold or hold_out(characters, share, self.rng):
            signers = ", ".join(sorted(held_out))
            logger.info(f"Validating on clips composed from unseen signers: {signers}.")
            valid = self._compose_validation(shapes.only(held_out))
        kept = shapes.only({*shapes.takes, *shapes.not_spelling} - held_out)
        return self._composed(kept, shapes.characters, _CLIPS_PER_EPOCH, valid, path.read_bytes())

    def load_validation(self, path: Path) -> tuple[list[Clip], bytes]:
        """Return composed clips, and the handshapes that they are composed from."""
        table = self._read_handshapes(path)
        return self._compose_validation(as_handshapes(table, path)), _as_bytes(table)

    def _read_handshapes(self, path: Path) -> pa.Table:
        if path.is_dir():
            return collect_handshapes(list_files(path), self.hand_model)
        return read_parquet(path)

    def _composed(
        self,
        shapes: Handshapes,
        characters: str,
        size: int,
        valid: Sequence[Clip | CachedClip],
        content: bytes,
    ) -> TrainingData:
        composer, size, alphabet = SceneComposer(shapes), self.limit or size, " " + characters
        logger.info(f"Training on {pluralize(size, 'freshly composed clip')} an epoch.")
        return TrainingData(
            size,
            lambda _index, rng: self._compose_learnable(composer, rng),
            valid,
            self.architecture,
            alphabet,
            set(alphabet),
            _fingerprint_of(valid, content),
        )

    def _compose_learnable(
        self, composer: Composer | SceneComposer, rng: np.random.Generator
    ) -> Clip:
        while True:
            clip = composer.improvise(rng)
            if not self.architecture.why_unlearnable(clip.phrase, len(clip.frames)):
                return clip

    def _compose_validation(self, shapes: Handshapes, varied: bool = False) -> list[Clip]:
        composer, rng = (SceneComposer if varied else Composer)(shapes), np.random.default_rng(0)
        clips = (self._compose_learnable(composer, rng) for _ in range(_VALIDATION_CLIPS))
        return [
            replace(clip, phrase=normalize_phrase(clip.phrase)) for clip in clips if clip.phrase
        ]


def _as_bytes(table: pa.Table) -> bytes:
    return b"".join(batch.serialize() for batch in table.to_batches())


@dataclass(frozen=True)
class DataOptions:
    """Where a run's data is, as the user gave it."""

    clips: ClipSource
    cache: ClipCache
    valid: ClipSource | None = None
    supplemental: bool = False
    """Whether to also train on the supplemental table beside the data set's own."""


def shows_letters(source: ClipSource) -> TypeGuard[Path]:
    """Return whether this is a folder of letters, or the handshapes that were found in one."""
    return isinstance(source, Path) and (is_letter_folder(source) or is_tracked_handshapes(source))


def holds_handshapes(source: ClipSource) -> TypeGuard[Path]:
    """Return whether clips must be composed from a source, which has none of its own."""
    return isinstance(source, Path) and (is_letter_folder(source) or is_handshapes(source))


def load_training_data(
    options: DataOptions,
    settings: TrainingOptions,
    architecture: Architecture,
    start: KnownAlphabet | None = None,
) -> TrainingData:
    """Read the data. Without `options.valid`, some of its signers are held out to validate on."""
    path, rng = options.clips, np.random.default_rng(settings.seed)
    cache, limit, fold = options.cache, settings.limit, settings.fold
    composed = ComposedSplits(architecture, cache.hand_model, rng, limit, fold, start)
    known = start.characters if start else ""
    recorded = RecordedSplits(architecture, cache, rng, limit, fold, known)
    supplemental = read_supplemental(path, wanted=options.supplemental)
    valid: Sequence[Clip | CachedClip] = []
    valid_shapes = b""
    if options.valid is not None and holds_handshapes(options.valid):
        valid, valid_shapes = composed.load_validation(options.valid)
    elif options.valid is not None:
        valid = recorded.load_validation(options.valid)
    share = settings.valid_share if options.valid is None else 0
    if shows_letters(path):
        data = composed.from_photos(path, valid, share)
    elif holds_handshapes(path):
        data = composed.from_handshapes(path, valid, share)
    else:
        data = recorded.from_dataset(path, supplemental, valid, share)
    if not valid_shapes:
        return data
    return replace(data, fingerprint=_fingerprint_of([], valid_shapes + data.fingerprint.encode()))
