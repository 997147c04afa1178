"""Data augmentation: other speeds, frame rates, cameras and tracking errors."""

import math
from dataclasses import replace

import numpy as np

from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import FINGERS, FPS, LIPS, POINTS, THUMB, Floats, palm_size
from dactylo.spelling.synth.timeline import smooth_noise

_LIGHT_MAX_LOG_SPEED = 0.15
_STRONG_MAX_LOG_SPEED = 0.35
_LIGHT_FRAME_RATES = (10, 12, 15, 24, 30, 30)
_STRONG_FRAME_RATES = (10, 15, 30, 30, 30, 30)
_NO_DEPTH_PROBABILITY = 0.08
_SLOW_NOISE_SCALE = np.array([0.012, 0.012, 0.028], np.float32)
"""The size of a tracker's lasting errors in x, y and z, in palm lengths."""
_ASPECTS = {1 / 2: 0.14, 9 / 16: 0.28, 3 / 4: 0.05, 1: 0.39, 4 / 3: 0.07, 16 / 9: 0.07}
"""The pictures in which a composed clip is shown, with their probabilities. A file that states no
aspect is read as it is, so a model must know a hand in any of them."""
_PATCHY_PROBABILITY = 0.4
_MAX_LOST_SHARE = 0.45
"""Of a patchy clip's frames. In Kaggle's corpus, 41% have no hand."""


def augment(clip: Clip, rng: np.random.Generator, strong: bool = False) -> Clip:
    """Return the clip as another set-up might have recorded it.

    It is never mirrored, because the model undoes mirroring itself. `strong` is for a model that
    could memorise a corpus: it varies the speed more, and masks spans, fingers and body parts.
    """
    is_composed = clip.shown is not None  # a recording has a picture and gaps of its own
    speed = np.exp(rng.uniform(-1, 1) * (_STRONG_MAX_LOG_SPEED if strong else _LIGHT_MAX_LOG_SPEED))
    fps = rng.choice(_STRONG_FRAME_RATES if strong else _LIGHT_FRAME_RATES)
    positions = np.arange(rng.random(), len(clip.frames), speed * FPS / fps)
    if not fits_ctc(clip.phrase, int(len(positions) * FPS / fps)):
        return clip
    sampled, camera = clip.sampled(positions), _random_camera(rng, is_composed)
    frames: Floats = sampled.frames @ camera
    body = None if sampled.body is None else sampled.body @ camera[:2, :2]
    _add_tracking_errors(frames, fps, rng)
    if is_composed and rng.random() < _PATCHY_PROBABILITY:
        _lose_hand(frames, fps, rng)
    if strong:
        _mask_parts(frames, body, max(1, len(clip.phrase)), rng)
    if rng.random() < _NO_DEPTH_PROBABILITY:  # some files store no depth
        frames[..., 2] = 0
    augmented = replace(sampled, frames=frames, body=body).at_model_rate(fps)
    if clip.shown is None:
        return augmented
    # Take the labels from the original, because resampling them twice may lose a fast letter.
    source = np.rint(positions[0] + np.arange(len(augmented.frames)) * speed).astype(int)
    return replace(augmented, shown=clip.shown[np.minimum(source, len(clip.shown) - 1)])


def _random_camera(rng: np.random.Generator, any_aspect: bool) -> Floats:
    """Sample a linear map `[3, 3]`: a small rotation and shear, a stretch, and rescaled depth."""
    rotation = rng.normal(0, 0.09, (3, 3))
    camera = np.eye(3) + (rotation - rotation.T) / 2**0.5 + rng.normal(0, 0.03, (3, 3))
    camera[:2, 2] += rng.normal(0, 0.13, 2)  # trackers disagree on how the palm tilts
    # Pixels are not square in files that do not give the picture's size.
    is_stretched = not any_aspect and rng.random() < 0.2
    camera[:, 1] *= np.exp(rng.uniform(-0.58, 0.58) if is_stretched else rng.normal(0, 0.08))
    if any_aspect:
        camera[:, 1] *= rng.choice(list(_ASPECTS), p=list(_ASPECTS.values()))
    camera[:, 2] *= np.exp(rng.normal(0, 0.3))
    return camera.astype(np.float32)


def _add_tracking_errors(frames: Floats, fps: int, rng: np.random.Generator) -> None:
    """Add a tracker's faults in place: jitter, misplaced fingers, and short losses of the hand."""
    palm = palm_size(np.nan_to_num(frames))[..., None, None]
    for hand in np.flatnonzero(palm.any(axis=(0, 2, 3))):
        noise = rng.standard_normal(frames[:, hand].shape, np.float32)
        # Jitter averages out over a hold, so it takes slow noise to make the model robust.
        slow_noise = smooth_noise(len(frames), 3 * POINTS, fps / FPS * 2.5, rng).reshape(
            noise.shape
        )
        error = noise * rng.uniform(0.002, 0.02) + slow_noise * _SLOW_NOISE_SCALE * rng.uniform(
            0, 2
        )
        frames[:, hand] += error * palm[:, hand]

    def random_spans(per_second: float, max_seconds: float) -> list[slice]:
        starts = rng.integers(len(frames), size=rng.poisson(per_second * len(frames) / fps))
        return [
            slice(start, start + 1 + int(rng.random() ** 2 * max_seconds * fps)) for start in starts
        ]

    for span in random_spans(rng.uniform(0, 0.5), 0.3):
        finger = [THUMB, *FINGERS][rng.integers(5)]
        offset = np.outer([0, 0.4, 0.8, 1], rng.normal(0, 0.15, 3))
        frames[span, :, finger] += offset * palm[span]
    for span in random_spans(rng.choice([0, 0, 0.15, 0.6]), 0.33):
        frames[span] = np.nan


def _lose_hand(frames: Floats, fps: int, rng: np.random.Generator) -> None:
    """Empty many frames in place. Most gaps are of one to three, and a few hide whole letters."""
    to_lose = rng.uniform(0, _MAX_LOST_SHARE) * len(frames)
    while to_lose > 0:
        length = math.ceil(rng.integers(*(1, 4) if rng.random() < 0.87 else (4, 16)) * fps / FPS)
        frames[rng.integers(len(frames)) :][:length] = np.nan
        to_lose -= length


def _mask_parts(
    frames: Floats, body: Floats | None, letters: int, rng: np.random.Generator
) -> None:
    """Mask spans, fingers and body parts in place, so that the model relies on none alone."""

    def random_span(max_share: float) -> slice:
        length = int(rng.random() * max_share * len(frames))
        start = rng.integers(len(frames) - length + 1)
        return slice(start, start + length)

    for _ in range(rng.poisson(letters / 12)):  # each is shorter than a letter
        frames[random_span(0.7 / letters)] = np.nan
    for _ in range(rng.poisson(0.5)):  # a finger that is lost shrinks into its first joint
        first, *rest = [THUMB, *FINGERS][rng.integers(5)]
        lost = random_span(0.3)
        frames[lost, :, rest] = frames[lost, :, first, None]
    if body is not None:
        if rng.random() < 0.2:  # as in a video
            body[:] = np.nan
        for part in slice(len(LIPS)), slice(len(LIPS), None):
            body[slice(None) if rng.random() < 0.1 else random_span(0.3), part] = np.nan
