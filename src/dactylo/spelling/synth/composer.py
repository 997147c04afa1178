"""Composes a clip from handshapes, as a camera and a hand tracker would have recorded it."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dactylo.errors import DactyloError
from dactylo.files import write_atomically
from dactylo.progress import progress
from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.dataset import INDEX_FILE, write_alphabet
from dactylo.spelling.data.files import write_landmarks
from dactylo.spelling.data.landmarks import FPS, Floats, mirrored, no_hands
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import Handshapes
from dactylo.spelling.synth.performance import perform, random_pace
from dactylo.spelling.synth.timeline import Motion, smooth_noise

_IDLE_HAND_PROBABILITY = 0.15
_MIRROR_PROBABILITY = 0.2
_MAX_RANDOM_PHRASE_LENGTH = 32


@dataclass(frozen=True)
class Composer:
    """Makes synthetic clips with known text, from the handshapes as they are.

    Its plain clips are for `compose` and for validation. Training has `scenes.py`.
    """

    shapes: Handshapes

    def spell(self, phrase: str, rng: np.random.Generator, pace: float | None = None) -> Clip:
        """Compose a clip of the phrase, at `pace` seconds per letter or at a random pace."""
        signer = self.shapes.pick_signer(rng)
        hand = Hand(self.shapes, signer, rng, varied=False)
        motion = perform(phrase, hand, pace or random_pace(rng), rng).render(rng)
        return Clip(film(motion, hand, rng), phrase, signer, motion.shown)

    def improvise(self, rng: np.random.Generator, max_seconds: float = 12) -> Clip:
        """Compose a clip of a random phrase that lasts from about 2 seconds to `max_seconds`."""
        seconds = 2 * (max_seconds / 2) ** rng.random()  # log-uniform
        while True:
            pace = random_pace(rng)
            length = round((seconds - 1) / (1.1 * pace + 0.2))
            if 0 < length <= _MAX_RANDOM_PHRASE_LENGTH:
                clip = self.spell(random_phrase(self.shapes.characters, length, rng), rng, pace)
                if fits_ctc(clip.phrase, len(clip.frames)):
                    return clip


def film(motion: Motion, hand: Hand, rng: np.random.Generator) -> Floats:
    """Place a motion in a picture, as frames `[frames, 2, 21, 3]`."""
    poses, _, hidden = motion
    drift = smooth_noise(len(poses), p.SIZE, rng.uniform(0.4, 1.5), rng) * p.NOISE_SCALE
    poses += drift * rng.uniform(0, 1.5)

    frames = no_hands(len(poses))
    frames[~hidden, 1] = p.to_points(poses[~hidden])
    if rng.random() < _IDLE_HAND_PROBABILITY:
        frames[:, 0] = _idle_hand(hand, len(poses), rng)
    # From palm lengths to picture widths, somewhere near the picture's middle.
    frames = frames * np.float32(rng.uniform(0.06, 0.13))
    frames[..., :2] += rng.uniform((0.3, 0.45), (0.5, 0.6))
    return mirrored(frames) if rng.random() < _MIRROR_PROBABILITY else frames


def _idle_hand(hand: Hand, frames: int, rng: np.random.Generator) -> Floats:
    """Return the hand that does not spell, `[frames, 21, 3]`: low, still, and at times lost."""
    poses = (
        hand.lowered(hand.random_still()) + smooth_noise(frames, p.SIZE, 1.0, rng) * p.NOISE_SCALE
    )
    poses[:, p.POSITION] -= 3, 1
    points = p.to_points(poses) * np.array([-1, 1, 1], np.float32)
    points[smooth_noise(frames, 1, 0.5, rng)[:, 0] > rng.uniform(0, 3)] = np.nan
    return points


_VOWELS = "aeiouy"


def random_phrase(characters: str, length: int, rng: np.random.Generator) -> str:
    """Return about `length` characters of words and numbers, with some doubled letters."""
    digits = [char for char in characters if char.isdigit()]
    letters = [char for char in characters if not char.isdigit()]
    max_word_length = 12 if rng.random() < 0.4 else 7
    phrase = ""
    while len(phrase) < length:
        remaining = length - len(phrase)
        if digits and (not letters or rng.random() < 0.22):
            phrase += _random_word([digits], min(int(rng.integers(1, 8)), remaining), rng)
        else:
            phrase += _random_word(
                _letter_pools(letters, rng),
                min(int(rng.integers(2, max_word_length + 1)), remaining),
                rng,
            )
        # Sometimes there is no space, so that letters meet digits as they do in a user name.
        phrase += " " if rng.random() < 0.93 else ""
    return phrase.strip()


def random_sentence(characters: str, length: int, rng: np.random.Generator) -> str:
    """Return about `length` characters of words that are as short as those of running text."""
    words: list[str] = []
    while len(" ".join(words)) < length:
        word = random_phrase(characters, 1 + int(rng.gamma(2.5, 1.5)), rng)
        words.append(word.replace(" ", ""))
    return " ".join(words)


def _letter_pools(letters: list[str], rng: np.random.Generator) -> list[list[str]]:
    """Return the sets that a word's letters are drawn from in turn, so some are pronounceable."""
    vowels = [char for char in letters if char in _VOWELS]
    consonants = [char for char in letters if char not in _VOWELS]
    if not vowels or not consonants or rng.random() < 0.6:
        return [letters]
    return [consonants, vowels] if rng.random() < 0.7 else [vowels, consonants]


def _random_word(pools: list[list[str]], length: int, rng: np.random.Generator) -> str:
    word = ""
    for index in range(length):
        pool = pools[index % len(pools)]
        # A repeated j or z looks unlike other doubled letters, so it needs more examples.
        repeats = word and rng.random() < (0.2 if word[-1] in "jz" else 0.04)
        if repeats and word[-2:] != 2 * word[-1]:
            word += word[-1]
        else:
            word += pool[rng.integers(len(pool))]
    return word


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
