"""Tracks photos and short videos of single letters into a table of handshapes."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, abbreviate, logger, pluralize
from dactylo.progress import progress
from dactylo.spelling.data.file_kinds import is_photo
from dactylo.spelling.data.landmark_files import has_landmarks
from dactylo.spelling.data.landmarks import POINTS, Floats, detected, upper_hand
from dactylo.spelling.data.letter_folders import require_letter, signers_of
from dactylo.spelling.synth.handshapes import POINT_COLUMNS, UNKNOWN_SIGNER
from dactylo.spelling.video.photos import PhotoReader
from dactylo.spelling.video.tracked_video import open_video


def collect_handshapes(files: Sequence[Path], hand_model: Path | None) -> pa.Table:
    """Return a row for each photo's hand, and a take of many rows for each video's.

    A file's folder names its letter. Files without a hand are counted and left out.
    """
    letters = [require_letter(file) for file in files]
    if landmarks := next(filter(has_landmarks, files), None):
        raise DactyloError(f"{landmarks} is not a photo or a video. Move it out of its folder.")
    takes, without_hand = [], []
    with closing(PhotoReader(hand_model)) as photos, progress("Finding hands") as advance:
        for number, (file, signer) in enumerate(zip(files, signers_of(files), strict=True)):
            advance(number / len(files), f"{number:,} of {pluralize(len(files), 'file')}")
            kind = "photo" if is_photo(file) else "video"
            hands, aspect = (
                _in_photo(file, photos) if kind == "photo" else _in_video(file, hand_model)
            )
            about = {"signer": signer or UNKNOWN_SIGNER, "label": letters[number], "take": number}
            if len(hands):
                takes.append(
                    (about | {"aspect": aspect, "tracked_from": kind}, hands * [1, aspect, 1])
                )
            else:
                without_hand.append(file)
    if not takes:
        raise DactyloError(f"No hand was found in {abbreviate(files)}.")
    if without_hand:
        count = pluralize(len(without_hand), "file")
        logger.warning(f"Skipped {count} in which no hand was found: {abbreviate(without_hand)}.")
    if lost := sorted(set(letters) - {about["label"] for about, _ in takes}):
        logger.warning(f"No hand is left for {', '.join(lost)}. Photograph those again.")

    rows = [about | {"frame": frame} for about, hands in takes for frame in range(len(hands))]
    points = np.concatenate([hands for _, hands in takes]).astype(np.float32)
    columns = points.transpose(2, 1, 0).reshape(len(POINT_COLUMNS), -1)
    about_rows = {name: [row[name] for row in rows] for name in rows[0]}
    return pa.table(about_rows | dict(zip(POINT_COLUMNS, columns, strict=True)))


def _in_photo(path: Path, photos: PhotoReader) -> tuple[Floats, float]:
    """Return `[0 or 1, 21, 3]` in picture widths, and the picture's aspect."""
    rgb, hand = photos.read(path)
    return np.empty((0, POINTS, 3)) if hand is None else hand[None], rgb.shape[1] / rgb.shape[0]


def _in_video(path: Path, hand_model: Path | None) -> tuple[Floats, float]:
    with open_video(path, hand_model) as video:
        hands = upper_hand(np.concatenate(list(video.frames())))
    return hands[detected(hands)], video.width / video.height
