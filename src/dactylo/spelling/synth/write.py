"""Writes synthetic clips as a data set folder."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dactylo.errors import DactyloError
from dactylo.files import write_atomically
from dactylo.progress import progress
from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.dataset import INDEX_FILE, write_alphabet
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.data.parquet import write_landmarks
from dactylo.spelling.synth.composer import Composer

MAX_PHRASE_LENGTH = 1000
_CLIPS_PER_FILE = 1000
_COLUMNS = ["path", "file_id", "sequence_id", "participant_id", "phrase", "fps", "origin"]


def parse_phrases(lines: Sequence[str], characters: str, name: str) -> list[str]:
    """Return the non-empty lines as phrases, and check that `characters` can spell them."""
    phrases = [normalize_phrase(line) for line in lines]
    for number, phrase in enumerate(phrases, 1):
        if outside := [char for char in phrase if char not in characters + " "]:
            raise DactyloError(
                f"{name}, line {number}: there is no handshape for {outside[0]!r}. "
                f"Use only spaces and {characters}."
            )
        if len(phrase) > MAX_PHRASE_LENGTH:
            raise DactyloError(
                f"{name}, line {number}: "
                f"a phrase may have {MAX_PHRASE_LENGTH:,} characters at most."
            )
    if not any(phrases):
        raise DactyloError(f"{name} has no phrases. Put one on each line.")
    return [phrase for phrase in phrases if phrase]


def write_synthetic_dataset(
    composer: Composer, out: Path, count: int, phrases: Sequence[str], seed: int
) -> None:
    """Write `count` clips that cycle through `phrases`, or of random phrases if there are none."""
    (out / "train_landmarks").mkdir(parents=True, exist_ok=True)
    index = io.StringIO()
    rows = csv.writer(index, lineterminator="\n")
    rows.writerow(_COLUMNS)
    with progress("Composing") as advance:
        for file_id, first in enumerate(range(0, count, _CLIPS_PER_FILE), 1):
            path, clips = f"train_landmarks/{file_id}.parquet", {}
            for number in range(first, min(first + _CLIPS_PER_FILE, count)):
                rng = np.random.default_rng([seed, number])
                if phrases:
                    clip = composer.spell(phrases[number % len(phrases)], rng)
                else:
                    clip = composer.improvise(rng)
                clips[number + 1] = clip.frames
                rows.writerow(
                    [path, file_id, number + 1, clip.signer, clip.phrase, FPS, "composed"]
                )
                advance(number / count, "")
            write_landmarks(out / path, clips)

    write_alphabet(out, composer.shapes.characters)
    # The index is written last, so that a folder that has one is complete.
    write_atomically(out / INDEX_FILE, index.getvalue())
