"""Converts a hand between landmarks and joint angles.

Shapes are blended as angles: blending points sends a fingertip straight through its own knuckle,
while blending angles curls the finger. A *pose* is a vector of `SIZE` values that describes a right
hand in palm lengths. The constants below are its layout.
"""

import numpy as np

from dactylo.spelling.data.landmarks import FINGERS, KNUCKLES, POINTS, THUMB, Floats

ROLL, PITCH, TWIST = 0, 1, 2
"""Radians from upright and facing the camera: inwards, forwards, and about the forearm."""
X, Y = 3, 4
"""Where the wrist is: towards the body's midline, and up."""

ROTATION = slice(0, 3)
POSITION = slice(3, 5)
PALM = slice(5, 17)  # four knuckles, in the palm's own axes
THUMB_POINTS = slice(17, 29)  # four points, in the palm's own axes
BONES = slice(29, 65)  # four fingers of three bones, each a bend, a spread and a length
SHAPE = slice(17, 65)  # the thumb and the fingers
BEND, SPREAD, LENGTH = (slice(start, 65, 3) for start in (29, 30, 31))
SIZE = 65

NUM_PARTS = 7
PART_OF = np.repeat([0, 1, 0, 2, 3, 4, 5, 6], [3, 2, 12, 12, 9, 9, 9, 9])
"""For each value of a pose, the part that moves it: wrist, arm, thumb, then each finger."""

NOISE_SCALE = np.zeros(SIZE, np.float32)
"""The usual size of slow noise on each value of a pose, in radians or palm lengths."""
NOISE_SCALE[ROTATION] = 0.06
NOISE_SCALE[POSITION] = 0.07
NOISE_SCALE[THUMB_POINTS] = 0.012
NOISE_SCALE[BEND] = 0.05

OPEN_THUMB = np.array([0.28, 0.12, 0.1, 0.5, 0.35, 0.18, 0.6, 0.6, 0.24, 0.64, 0.8, 0.3])
"""`THUMB_POINTS` in a relaxed, open hand."""

_UPRIGHT = np.array([1, -1, -1], np.float32)
"""Flips MediaPipe's axes to y up and z towards the camera. It is its own inverse."""
_JOINTS = np.array(FINGERS)


def to_pose(hands: Floats) -> Floats:
    """Convert right hands `[n, 21, 3]`, in palm lengths, to poses `[n, SIZE]`."""
    points = hands * _UPRIGHT
    pose = np.empty((len(points), SIZE), np.float32)
    pose[:, POSITION] = points[:, 0, :2]
    points = points - points[:, :1]

    along = points[:, KNUCKLES].mean(axis=1)
    pose[:, ROLL] = _wrapped_angle(along[:, 0], along[:, 1], lowest=-2.0)
    pose[:, PITCH] = np.arctan2(along[:, 2], np.hypot(along[:, 0], along[:, 1]))
    pose[:, TWIST] = 0
    across = ((points[:, 5] - points[:, 17])[:, None] @ _rotation_matrices(pose[:, ROTATION]))[:, 0]
    pose[:, TWIST] = _wrapped_angle(-across[:, 2], across[:, 0], lowest=-2.0)

    local = points @ _rotation_matrices(pose[:, ROTATION])
    pose[:, PALM] = local[:, KNUCKLES].reshape(-1, 12)
    pose[:, THUMB_POINTS] = local[:, THUMB].reshape(-1, 12)
    bones = np.diff(local[:, _JOINTS], axis=2).reshape(-1, 12, 3)
    pose[:, BEND] = _wrapped_angle(bones[..., 2], bones[..., 1], lowest=-1.2)
    pose[:, SPREAD] = np.arctan2(bones[..., 0], np.hypot(bones[..., 1], bones[..., 2]))
    pose[:, LENGTH] = np.linalg.norm(bones, axis=-1)
    return pose


def to_points(pose: Floats) -> Floats:
    """Convert poses `[n, SIZE]` to right hands `[n, 21, 3]`, which inverts `to_pose`."""
    bend, spread, length = pose[:, BEND], pose[:, SPREAD], pose[:, LENGTH]
    reach = length * np.cos(spread)
    bones = np.stack([length * np.sin(spread), reach * np.cos(bend), reach * np.sin(bend)], -1)
    fingers = np.concatenate([pose[:, PALM].reshape(-1, 4, 1, 3), bones.reshape(-1, 4, 3, 3)], 2)

    local = np.zeros((len(pose), POINTS, 3), np.float32)
    local[:, 1:5] = pose[:, THUMB_POINTS].reshape(-1, 4, 3)
    local[:, 5:] = fingers.cumsum(axis=2).reshape(-1, 16, 3)
    points = local @ _rotation_matrices(pose[:, ROTATION]).transpose(0, 2, 1)
    points[..., :2] += pose[:, None, POSITION]
    return points * _UPRIGHT


def _rotation_matrices(angles: Floats) -> Floats:
    """Convert roll, pitch and twist `[n, 3]` to `[n, 3, 3]`, with the palm's axes as columns."""
    (sr, sp, st), (cr, cp, ct) = np.sin(angles).T, np.cos(angles).T
    rows = [
        [cr * ct + sr * sp * st, sr * cp, cr * st - sr * sp * ct],
        [cr * sp * st - sr * ct, cr * cp, -sr * st - cr * sp * ct],
        [-cp * st, sp, cp * ct],
    ]
    return np.array(rows, np.float32).transpose(2, 0, 1)


def _wrapped_angle(sine: Floats, cosine: Floats, lowest: float) -> Floats:
    """Return an angle from `lowest` up. No joint can reach the seam, so no blend crosses it."""
    return np.asarray((np.arctan2(sine, cosine) - lowest) % (2 * np.pi) + lowest)
