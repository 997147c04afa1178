"""A hand as joint angles, in which shapes can be blended.

Blending points sends a fingertip straight through its own knuckle; blending angles curls the
finger. A *pose* is a vector of `SIZE` numbers that describes a right hand in palm lengths.
"""

import numpy as np

from dactylo.spelling.data.landmarks import FINGERS, KNUCKLES, POINTS, THUMB, Floats

ROLL, PITCH, TWIST = 0, 1, 2
"""Radians from upright and facing the camera: inwards, forwards, and about the forearm."""
X, Y = 3, 4
"""Where the wrist is: towards the body's midline, and up."""

TURN = slice(0, 3)
PLACE = slice(3, 5)
PALM = slice(5, 17)  # four knuckles, in the palm's own axes
THUMB_POINTS = slice(17, 29)  # four points, likewise
BONES = slice(29, 65)  # four fingers of three bones, each a bend, a spread and a length
SHAPE = slice(17, 65)
BEND, SPREAD, LENGTH = (slice(start, 65, 3) for start in (29, 30, 31))
SIZE = 65

PARTS = 7
PART_OF = np.repeat([0, 1, 0, 2, 3, 4, 5, 6], [3, 2, 12, 12, 9, 9, 9, 9])
"""For each number of a pose, the part that moves it: wrist, arm, thumb, then each finger."""

_UPRIGHT = np.array([1, -1, -1], np.float32)  # y up and z towards the camera, and back
_JOINTS = np.array(FINGERS)


def to_pose(hands: Floats) -> Floats:
    """Right hands `[n, 21, 3]`, in palm lengths, to poses `[n, SIZE]`."""
    points = hands * _UPRIGHT
    pose = np.empty((len(points), SIZE), np.float32)
    pose[:, PLACE] = points[:, 0, :2]
    points = points - points[:, :1]

    along = points[:, KNUCKLES].mean(axis=1)
    pose[:, ROLL] = _angle(along[:, 0], along[:, 1], lowest=-2.0)
    pose[:, PITCH] = np.arctan2(along[:, 2], np.hypot(along[:, 0], along[:, 1]))
    pose[:, TWIST] = 0
    across = ((points[:, 5] - points[:, 17])[:, None] @ rotation(pose[:, TURN]))[:, 0]
    pose[:, TWIST] = _angle(-across[:, 2], across[:, 0], lowest=-2.0)

    local = points @ rotation(pose[:, TURN])
    pose[:, PALM] = local[:, KNUCKLES].reshape(-1, 12)
    pose[:, THUMB_POINTS] = local[:, THUMB].reshape(-1, 12)
    bones = np.diff(local[:, _JOINTS], axis=2).reshape(-1, 12, 3)
    pose[:, BEND] = _angle(bones[..., 2], bones[..., 1], lowest=-1.2)
    pose[:, SPREAD] = np.arctan2(bones[..., 0], np.hypot(bones[..., 1], bones[..., 2]))
    pose[:, LENGTH] = np.linalg.norm(bones, axis=-1)
    return pose


def to_points(pose: Floats) -> Floats:
    """The inverse of `to_pose`."""
    bend, spread, length = pose[:, BEND], pose[:, SPREAD], pose[:, LENGTH]
    reach = length * np.cos(spread)
    bones = np.stack([length * np.sin(spread), reach * np.cos(bend), reach * np.sin(bend)], -1)
    fingers = np.concatenate([pose[:, PALM].reshape(-1, 4, 1, 3), bones.reshape(-1, 4, 3, 3)], 2)

    local = np.zeros((len(pose), POINTS, 3), np.float32)
    local[:, 1:5] = pose[:, THUMB_POINTS].reshape(-1, 4, 3)
    local[:, 5:] = fingers.cumsum(axis=2).reshape(-1, 16, 3)
    points = local @ rotation(pose[:, TURN]).transpose(0, 2, 1)
    points[..., :2] += pose[:, None, PLACE]
    return points * _UPRIGHT


def rotation(turns: Floats) -> Floats:
    """Roll, pitch and twist `[n, 3]` to matrices `[n, 3, 3]` whose columns are the palm's axes."""
    (sr, sp, st), (cr, cp, ct) = np.sin(turns).T, np.cos(turns).T
    rows = [
        [cr * ct + sr * sp * st, sr * cp, cr * st - sr * sp * ct],
        [cr * sp * st - sr * ct, cr * cp, -sr * st - cr * sp * ct],
        [-cp * st, sp, cp * ct],
    ]
    return np.array(rows, np.float32).transpose(2, 0, 1)


def _angle(sine: Floats, cosine: Floats, lowest: float) -> Floats:
    """An angle that wraps where no joint can go, so that blends take the anatomical way round."""
    return np.asarray((np.arctan2(sine, cosine) - lowest) % (2 * np.pi) + lowest)
