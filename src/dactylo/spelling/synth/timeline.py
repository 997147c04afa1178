"""Key poses in time, and the easing between them."""

import numpy as np
from numpy.typing import NDArray

from dactylo.spelling.data.landmarks import FPS, Floats, Ints
from dactylo.spelling.synth import pose as p


class Timeline:
    """A hand's movement, written from start to end."""

    def __init__(self, first: Floats) -> None:
        self._times = [0.0]
        self._poses = [first]
        self._shown: list[tuple[float, float, str]] = []
        self._hidden: list[tuple[float, float]] = []

    @property
    def now(self) -> float:
        return self._times[-1]

    @property
    def pose(self) -> Floats:
        return self._poses[-1]

    def move(self, pose: Floats, seconds: float) -> None:
        self._times.append(self.now + seconds)
        self._poses.append(pose)

    def hide(self, seconds: float) -> None:
        """Leave the picture for a while."""
        self.lose(self.now, self.now + seconds)
        self.move(self.pose, seconds)

    def lose(self, start: float, end: float) -> None:
        """Go on moving, unseen."""
        self._hidden.append((start, end))

    def mark(self, char: str, start: float, end: float) -> None:
        """Note when a character is shown, for at least the two frames of one model step."""
        margin = max(0.0, 2 / FPS - (end - start)) / 2
        self._shown.append((start - margin, end + margin, char))

    def render(self, rng: np.random.Generator) -> tuple[Floats, Ints, NDArray[np.bool_]]:
        """Poses `[frames, SIZE]`, each frame's code point or 0, and whether it is hidden."""
        clock = np.arange(int(self.now * FPS) + 1) / FPS
        times, keys = np.array(self._times), np.array(self._poses)

        # Joints start and arrive at slightly different times.
        gaps = np.diff(times)
        slack = np.minimum(np.maximum(np.r_[gaps, 0], np.r_[0, gaps]), 0.25)
        own_times = np.sort(times + slack * rng.normal(0, 0.12, (p.PARTS, len(times))))
        progress = np.stack([np.interp(clock, own, np.arange(len(times))) for own in own_times], 1)
        before = np.minimum(progress.astype(int), len(times) - 2)
        share = (progress - before).astype(np.float32)
        share = (share * share * (3 - 2 * share))[:, p.PART_OF]
        index = before[:, p.PART_OF] * p.SIZE + np.arange(p.SIZE)
        poses = keys.take(index) * (1 - share) + keys.take(index + p.SIZE) * share

        shown = np.zeros(len(clock), np.int64)
        for start, end, char in self._shown:
            shown[slice(*clock.searchsorted((start, end)))] = ord(char)
        hidden = np.zeros(len(clock), bool)
        for span in self._hidden:
            hidden[slice(*clock.searchsorted(span))] = True
        return poses, shown, hidden


def smooth_noise(frames: int, width: int, seconds: float, rng: np.random.Generator) -> Floats:
    """Smooth noise `[frames, width]` of about unit size that changes course every `seconds`."""
    position = np.arange(frames, dtype=np.float32) / (seconds * FPS) + np.float32(rng.random())
    before = position.astype(int)
    knots = rng.standard_normal((int(frames / (seconds * FPS)) + 3, width), np.float32)
    share = (position % 1)[:, None]
    return np.asarray(knots[before] * (1 - share) + knots[before + 1] * share)
