"""Loads the training and validation splits, from a data set, handshapes or photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.composed_splits import ComposedSplits, Start
from dactylo.spelling.data.corpus import CachedClip
from dactylo.spelling.data.dataset import is_letter_folder, read_supplemental
from dactylo.spelling.data.file_kinds import is_handshapes, is_tracked_handshapes
from dactylo.spelling.data.recorded_splits import RecordedSplits
from dactylo.spelling.data.training_data import TrainingData
from dactylo.spelling.models.base import Architecture
from dactylo.training.config import TrainingConfig


@dataclass(frozen=True)
class DataOptions:
    """Where a run's data is, as the user gave it."""

    path: Path
    cache: ClipCache
    valid: Path | None = None
    supplemental: bool = False
    """Whether to also train on the supplemental table beside the data set's own."""


def shows_letters(path: Path) -> bool:
    """Return whether a path is a folder of letters, or the handshapes that were found in one."""
    return is_letter_folder(path) or is_tracked_handshapes(path)


def load_training_data(
    options: DataOptions,
    config: TrainingConfig,
    architecture: Architecture,
    start: Start | None = None,
) -> TrainingData:
    """Read the data. Without `options.valid`, some of its signers are held out to validate on."""
    path, rng = options.path, np.random.default_rng(config.seed)
    cache, limit = options.cache, config.limit
    composed = ComposedSplits(architecture, cache.hand_model, rng, limit, start)
    recorded = RecordedSplits(architecture, cache, rng, limit, start.characters if start else "")
    supplemental = read_supplemental(path, wanted=options.supplemental)
    valid: Sequence[Clip | CachedClip] = []
    if options.valid:
        is_composed = is_handshapes(options.valid) or is_letter_folder(options.valid)
        valid = (composed if is_composed else recorded).load_validation(options.valid)
    share = 0 if options.valid else config.valid_share
    if shows_letters(path):
        return composed.from_photos(path, valid, share)
    if is_handshapes(path):
        return composed.from_handshapes(path, valid, share)
    return recorded.from_dataset(path, supplemental, valid, share)
