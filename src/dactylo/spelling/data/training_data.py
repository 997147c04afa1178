"""The clips that a run trains and validates on."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.corpus import CachedClip
from dactylo.spelling.models.base import Architecture

VARIED = "varied:"
"""Starts the fingerprint of a run that is validated on varied copies of its training hands."""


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

    def may_match(self, stored: str) -> bool:
        """Return whether a stored run's hash of its data is, or cannot be told from, this one.

        Earlier releases also hashed the varied copies of the training hands, which cannot be
        composed again.
        """
        is_unverifiable = self.fingerprint.startswith(VARIED) and not stored.startswith(VARIED)
        return stored == self.fingerprint or is_unverifiable

    def shortest_first(self, clips: Sequence[Clip | CachedClip]) -> Iterator[Clip]:
        """Load the clips lazily, sorted by length so that batches need little padding."""
        clips = sorted(clips, key=lambda c: len(c.frames) if isinstance(c, Clip) else c.length)
        return map(self.load, clips)

    def load(self, clip: Clip | CachedClip) -> Clip:
        return clip if isinstance(clip, Clip) else clip.load(self.architecture)


def fingerprint_of(clips: Sequence[Clip | CachedClip], extra_bytes: bytes = b"") -> str:
    digest = hashlib.sha256(extra_bytes)
    for clip in clips:
        if isinstance(clip, Clip):
            digest.update(clip.phrase.encode() + clip.frames.tobytes())
        else:
            digest.update(
                repr((clip.phrase, clip.file.digest, clip.span, clip.fps, clip.aspect)).encode()
            )
    return digest.hexdigest()
