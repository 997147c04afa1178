"""Random changes that leave a clip's text as it is: other cameras, trackers and speeds."""

from dataclasses import replace

import numpy as np

from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import FINGERS, FPS, LIPS, POINTS, THUMB, Floats, palm_size
from dactylo.spelling.synth.timeline import smooth_noise

_LASTING_ERROR = np.array([0.012, 0.012, 0.028], np.float32)


def augment(clip: Clip, rng: np.random.Generator, strong: bool = False) -> Clip:
    """The clip as another set-up might have recorded it. The model undoes mirroring itself.

    `strong` is for a model that could learn a corpus by heart: it varies the speed more, and
    takes stretches, fingers and whole parts away.
    """
    speed = np.exp(rng.uniform(-1, 1) * (0.35 if strong else 0.15))
    fps = rng.choice([10, 15, 30, 30, 30, 30] if strong else [10, 12, 15, 24, 30, 30])
    positions = np.arange(rng.random(), len(clip.frames), speed * FPS / fps)
    if not fits_ctc(clip.phrase, int(len(positions) * FPS / fps)):
        return clip
    seen, view = clip.sampled(positions), _camera(rng)
    frames: Floats = seen.frames @ view
    body = None if seen.body is None else seen.body @ view[:2, :2]
    _mistrack(frames, fps, rng)
    if strong:
        _withhold(frames, body, len(clip.phrase), rng)
    if rng.random() < 0.08:  # some files keep no depth
        frames[..., 2] = 0
    changed = replace(seen, frames=frames, body=body).at_model_rate(fps)
    if clip.shown is None:
        return changed
    # From the source, as a label that is resampled twice may miss a fast letter.
    source = np.rint(positions[0] + np.arange(len(changed.frames)) * speed).astype(int)
    return replace(changed, shown=clip.shown[np.minimum(source, len(clip.shown) - 1)])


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
        lasting = smooth_noise(len(frames), 3 * POINTS, fps / FPS * 2.5, rng).reshape(noise.shape)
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


def _withhold(frames: Floats, body: Floats | None, letters: int, rng: np.random.Generator) -> None:
    """Take parts away in place, so that the model leans on none of them alone."""

    def stretch(share: float) -> slice:
        length = int(rng.random() * share * len(frames))
        start = rng.integers(len(frames) - length + 1)
        return slice(start, start + length)

    for _ in range(rng.poisson(letters / 12)):  # each is shorter than a letter
        frames[stretch(0.7 / letters)] = np.nan
    for _ in range(rng.poisson(0.5)):  # a finger that is lost shrinks into its first joint
        first, *rest = [THUMB, *FINGERS][rng.integers(5)]
        lost = stretch(0.3)
        frames[lost, :, rest] = frames[lost, :, first, None]
    if body is not None:
        if rng.random() < 0.2:  # as in a video
            body[:] = np.nan
        for part in slice(len(LIPS)), slice(len(LIPS), None):
            body[slice(None) if rng.random() < 0.1 else stretch(0.3), part] = np.nan
