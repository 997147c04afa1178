"""Makes the splits of a run on recorded clips."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dactylo.errors import DactyloError, abbreviate, logger, pluralize
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.clip import MAX_TRAINING_FRAMES, Clip
from dactylo.spelling.data.corpus import CachedClip, load_corpus, unlearnable_clips
from dactylo.spelling.data.dataset import SUPPLEMENTAL_FILE, Entry, read_dataset
from dactylo.spelling.data.held_out import hold_out
from dactylo.spelling.data.training_data import TrainingData, fingerprint_of
from dactylo.spelling.models.base import Architecture


@dataclass(frozen=True)
class RecordedSplits:
    architecture: Architecture
    cache: ClipCache
    rng: np.random.Generator
    limit: int | None
    known_characters: str
    """Those of the model that the run starts from."""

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
        dataset = read_dataset(path, self.known_characters)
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
            fingerprint_of([*clips, *valid]),
        )

    def load_validation(self, path: Path) -> list[CachedClip]:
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
