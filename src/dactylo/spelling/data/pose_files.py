"""Reads the `.pose` files of the pose-format library, from MediaPipe Holistic or OpenPose."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dactylo.errors import DactyloError, abbreviate, require_extra, require_file
from dactylo.spelling.data.arrays import clean_landmarks, preprocess
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import LIPS, POINTS, Floats, detected, no_hands, palm_size

_BODY_POINTS = [
    *(("FACE_LANDMARKS", str(point)) for point in LIPS),
    *(
        ("POSE_LANDMARKS", f"{side}_{joint}")
        for side in ("LEFT", "RIGHT")
        for joint in ("SHOULDER", "ELBOW", "WRIST", "PINKY", "INDEX", "THUMB")
    ),
]
"""The lips and arms by their names, since a file may keep only some points of a part."""
_MIN_DEPTH = 0.03
"""In palm lengths. A hand that is flatter than this has its depth in picture widths."""


def read_pose(path: Path, body: bool) -> Clip:
    """Read the person whose hands are seen most, at 30 fps and in picture widths."""
    require_file(path)
    require_extra("pose", "Reading a .pose file")
    from pose_format import Pose

    try:
        pose = Pose.read(path.read_bytes())
    except (struct.error, ValueError, TypeError, NotImplementedError, ArithmeticError) as error:
        raise DactyloError(f"{path} is not a whole .pose file. Copy or save it again.") from error
    header = pose.header
    names = [(part.name, point) for part in header.components for point in part.points]
    points = np.ma.filled(pose.body.data, np.nan)[..., :3] / (header.dimensions.width or 1)
    people = [
        _clip_of(each, _hand_columns(path, header, names), names if body else [])
        for each in points.swapaxes(0, 1)
    ]
    clip = max(people, key=lambda each: detected(each.frames).sum(), default=Clip(no_hands(0)))
    clip = replace(clip, frames=_with_true_depth(clip.frames, header.dimensions.width))
    try:
        return preprocess(clip, pose.body.fps, aspect=1.0, stable_slots=False)
    except DactyloError as error:
        raise DactyloError(f"{path}: {error}") from error


def _hand_columns(path: Path, header: Any, names: list[tuple[str, str]]) -> dict[int, slice]:
    """Return where the left hand's points are, under 0, and the right one's, under 1."""
    columns: dict[int, slice] = {}
    for part in header.components:
        if "hand" in part.name.lower() and len(part.points) == POINTS and header.num_dims() > 1:
            start = names.index((part.name, part.points[0]))
            columns.setdefault(int("left" not in part.name.lower()), slice(start, start + POINTS))
    if not columns:
        parts = abbreviate([part.name for part in header.components]) or "nothing"
        raise DactyloError(
            f"{path} has {parts}, and no hand of {POINTS} points. Make it with MediaPipe Holistic."
        )
    return columns


def _clip_of(points: Floats, hands: dict[int, slice], names: list[tuple[str, str]]) -> Clip:
    """Pick the hands of `[frames, points, 2 or 3]`, and such lips and arms as are in `names`."""
    frames = no_hands(len(points))
    for slot, columns in hands.items():
        frames[:, slot, :, : points.shape[-1]] = points[:, columns]
    body = np.full((len(points), len(_BODY_POINTS), 2), np.nan, np.float32)
    for index, name in enumerate(_BODY_POINTS):
        if name in names:
            body[:, index] = points[:, names.index(name), :2]
    return Clip(clean_landmarks(frames), body=body if np.isfinite(body).any() else None)


def _with_true_depth(frames: Floats, width: int) -> Floats:
    """Measure depth from the wrist, in the unit of x. pose-format scales only x and y to pixels."""
    frames[..., 2] -= frames[..., :1, 2]
    hands = frames[detected(frames)]
    if np.ptp(hands[..., 2], axis=1).sum() < _MIN_DEPTH * palm_size(hands).sum():
        frames[..., 2] *= width
    return frames
