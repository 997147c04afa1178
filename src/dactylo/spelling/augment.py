"""Random changes that leave a clip's text as it is: other cameras, trackers and speeds."""

from dataclasses import replace

import numpy as np

from dactylo.spelling.clip import Clip, at_model_rate, fits, sample
from dactylo.spelling.compose.timeline import wander
from dactylo.spelling.landmarks import FINGERS, FPS, POINTS, THUMB, Floats, palm_size

_LASTING_ERROR = np.array([0.012, 0.012, 0.028], np.float32)


def augment(clip: Clip, rng: np.random.Generator) -> Clip:
    """The clip as another set-up might have recorded it. The model undoes mirroring itself."""
    speed = np.exp(rng.uniform(-0.15, 0.15))
    fps = rng.choice([10, 12, 15, 24, 30, 30])
    positions = np.arange(rng.random(), len(clip.frames), speed * FPS / fps)
    if not fits(clip.phrase, int(len(positions) * FPS / fps)):
        return clip
    frames: Floats = sample(clip.frames, positions) @ _camera(rng)
    _mistrack(frames, fps, rng)
    if rng.random() < 0.08:  # some files keep no depth
        frames[..., 2] = 0
    frames = at_model_rate(frames, fps)

    shown = clip.shown
    if shown is not None:
        source = np.rint(positions[0] + np.arange(len(frames)) * speed).astype(int)
        shown = shown[np.minimum(source, len(shown) - 1)]
    return replace(clip, frames=frames, shown=shown)


def _camera(rng: np.random.Generator) -> Floats:
    """A linear map `[3, 3]`: a small turn and shear, a stretched picture, rescaled depth."""
    turn = rng.normal(0, 0.09, (3, 3))
    view = np.eye(3) + (turn - turn.T) / 2**0.5 + rng.normal(0, 0.03, (3, 3))
    view[:2, 2] += rng.normal(0, 0.13, 2)  # trackers disagree on how the palm tilts
    # Without the picture's size the reader cannot make pixels square.
    view[:, 1] *= np.exp(rng.uniform(-0.58, 0.58) if rng.random() < 0.2 else rng.normal(0, 0.08))
    view[:, 2] *= np.exp(rng.normal(0, 0.3))
    return view.astype(np.float32)


def _mistrack(frames: Floats, fps: int, rng: np.random.Generator) -> None:
    """Add a tracker's faults in place: jitter, misplaced fingers, and short losses of the hand."""
    palm = palm_size(np.nan_to_num(frames))[..., None, None]
    for hand in np.flatnonzero(palm.any(axis=(0, 2, 3))):
        noise = rng.standard_normal(frames[:, hand].shape, np.float32)
        # Jitter averages out over a hold. An error that lasts is what teaches tolerance.
        lasting = wander(len(frames), 3 * POINTS, fps / FPS * 2.5, rng).reshape(noise.shape)
        error = noise * rng.uniform(0.002, 0.02) + lasting * _LASTING_ERROR * rng.uniform(0, 2)
        frames[:, hand] += error * palm[:, hand]

    def spells(per_second: float, longest: float) -> list[slice]:
        starts = rng.integers(len(frames), size=rng.poisson(per_second * len(frames) / fps))
        return [
            slice(start, start + 1 + int(rng.random() ** 2 * longest * fps)) for start in starts
        ]

    for spell in spells(rng.uniform(0, 0.5), 0.3):
        finger = [THUMB, *FINGERS][rng.integers(5)]
        offset = np.outer([0, 0.4, 0.8, 1], rng.normal(0, 0.15, 3))
        frames[spell, :, finger] += offset * palm[spell]
    for spell in spells(rng.choice([0, 0, 0.15, 0.6]), 0.33):
        frames[spell] = np.nan
