"""Makes the splits of a run whose clips are composed from handshapes or photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.corpus import CachedClip
from dactylo.spelling.data.file_kinds import list_files
from dactylo.spelling.data.held_out import hold_out, hold_out_photos
from dactylo.spelling.data.training_data import VARIED, TrainingData, fingerprint_of
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.synth.collect import collect_handshapes
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import (
    Handshapes,
    as_handshapes,
    read_handshapes,
    with_average_shapes,
)
from dactylo.spelling.synth.scenes import SceneComposer
from dactylo.tables.parquet import read_parquet

_CLIPS_PER_EPOCH = 4096
_FINE_TUNING_CLIPS_PER_EPOCH = 512
_VALIDATION_CLIPS = 256


class Start(NamedTuple):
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
    start: Start | None

    def from_photos(
        self, path: Path, valid: Sequence[Clip | CachedClip], share: float
    ) -> TrainingData:
        """Set up training on clips that are composed from photos of an alphabet."""
        start, table = self.start or Start("", is_asl=False), self._read_handshapes(path)
        shapes = replace(as_handshapes(table, path), is_asl=start.is_asl)
        if len(shapes.characters) < 2 and not start.characters:
            raise DactyloError(f"{path} shows only {shapes.characters!r}. An alphabet needs more.")
        shapes, held_out = hold_out_photos(shapes, share, self.rng)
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
        content = b"".join(batch.serialize() for batch in table.to_batches())
        data = self._composed(shapes, shapes.characters, size, valid, content)
        fingerprint = data.fingerprint if is_unseen else VARIED + fingerprint_of([], content)
        return replace(data, fingerprint=fingerprint, personal=not is_unseen, from_photos=True)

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
        kept = shapes.only({*shapes.takes, *shapes.not_spelling} - held_out)
        return self._composed(kept, shapes.characters, _CLIPS_PER_EPOCH, valid, path.read_bytes())

    def load_validation(self, path: Path) -> list[Clip]:
        return self._compose_validation(as_handshapes(self._read_handshapes(path), path))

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
            fingerprint_of(valid, content),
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
