"""Keeps each physical hand in the same one of a frame's two slots.

MediaPipe's left and right labels flip from frame to frame, so hands are followed by position. A
hand's centre is a complex number, x + iy.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError
from dactylo.spelling.data.clip import PAUSE_FRAMES, interpolate
from dactylo.spelling.data.landmarks import FPS, Floats, detected, handedness, no_hands, palm_size

SAME_HAND_DISTANCE = 0.7
"""Two detections whose centres are closer than this many palm lengths are the same hand."""


class SlotTracker:
    """Follows up to two hands. The second slot is used only once two are seen together."""

    def __init__(self) -> None:
        self._centres: list[complex] = []

    def place(self, hands: Floats) -> Floats:
        """Put one frame's detections, `[0 to 2, 21, 3]` in any order, in slots: `[2, 21, 3]`."""
        frame: Floats = no_hands(1)[0]
        for hand, slot in self.match(_centres(hands).tolist(), palm_size(hands).sum() / 2):
            frame[slot] = hands[hand]
        return frame

    def match(self, centres: list[complex], palm: float) -> list[tuple[int, int]]:
        """Return `(detection, slot)` pairs, given the detections' centres and mean palm size."""
        # Top to bottom, so that neither the labels nor a mirror can break a tie.
        order = sorted(range(len(centres)), key=lambda hand: centres[hand].imag)
        # Of one hand that was detected twice, keep the detection nearer to a known hand.
        if len(order) == 2 and abs(centres[0] - centres[1]) < SAME_HAND_DISTANCE * palm:
            order = [min(order, key=lambda hand: self._nearest(centres[hand])[0])]

        if len(order) == 1:
            _, slot = self._nearest(centres[order[0]])
            self._centres[slot : slot + 1] = [centres[order[0]]]
            return [(order[0], slot)]
        if order:
            pairings = order, order[::-1]
            order = min(pairings, key=lambda each: self._movement([centres[i] for i in each]))
            self._centres = [centres[hand] for hand in order]
        return [(hand, slot) for slot, hand in enumerate(order)]

    def _nearest(self, centre: complex) -> tuple[float, int]:
        """Return the distance to the nearest slot's last centre, and that slot."""
        distances = ((abs(centre - last), slot) for slot, last in enumerate(self._centres))
        return min(distances, default=(0.0, 0))

    def _movement(self, centres: list[complex]) -> float:
        """Return how far the hands moved in total, if `centres` are in the order of the slots."""
        return sum(abs(now - last) for now, last in zip(centres, self._centres, strict=False))


def assign_slots(frames: Floats) -> Floats:
    """Assign slots for a whole clip, `[time, 2, 21, 3]`, as a `SlotTracker` would."""
    seen = detected(frames)
    placed = no_hands(len(frames))
    if not seen.all(axis=1).any():  # never two hands at once
        placed[seen.any(axis=1), 0] = frames[seen]
        return placed
    tracker, palms = SlotTracker(), palm_size(frames).mean(axis=1).tolist()
    for time, (centres, is_seen) in enumerate(
        zip(_centres(frames).tolist(), seen.tolist(), strict=True)
    ):
        hands = [hand for hand in (0, 1) if is_seen[hand]]
        for index, slot in tracker.match([centres[hand] for hand in hands], palms[time]):
            placed[time, slot] = frames[time, hands[index]]
    return placed


def order_left_right(frames: Floats) -> Floats:
    """Order a clip's two stable slots as MediaPipe Holistic labels them: left, then right."""
    hands = np.nan_to_num(frames - frames[:, :, :1])
    left, right = handedness(hands / np.maximum(palm_size(hands), 1e-6)[..., None, None]).sum(0)
    return frames if right >= left else frames[:, ::-1]


def _centres(hands: Floats) -> NDArray[np.complex64]:
    middle = hands[..., :2].mean(axis=-2)
    return np.asarray(middle[..., 0] + 1j * middle[..., 1])


_MAX_TIMESTAMP = 1e12
"""In seconds. A larger time is in another unit, or has lost its fractions to rounding."""


class LiveFrames:
    """Turns detections at any rising times into frames at 30 fps, with stable hand slots."""

    def __init__(self) -> None:
        self._slots, self._resampler = SlotTracker(), Resampler()
        self._origin = self._last_seconds = -math.inf

    def push(self, hands: Floats, seconds: float) -> tuple[int, Floats]:
        """Add hands `[0 to 2, 21, 3]`, and return `(skipped, frames)`.

        `frames` is `[n, 2, 21, 3]`. `skipped` counts the frames of a long pause before them.
        """
        self.check(seconds)
        skipped, elapsed = 0, seconds - self._last_seconds
        if elapsed > PAUSE_FRAMES / FPS:  # never interpolate across a pause
            skipped = max(round(elapsed * FPS) - 1, PAUSE_FRAMES) if math.isfinite(elapsed) else 0
            self._origin, self._resampler = seconds, Resampler()
        self._last_seconds = seconds
        return skipped, self._resampler.push(self._slots.place(hands), seconds - self._origin)

    def check(self, seconds: float) -> None:
        """Check that a time is usable, and later than the last one."""
        if not abs(seconds) < _MAX_TIMESTAMP:
            hint = " Divide milliseconds by 1,000." if math.isfinite(seconds) else ""
            raise DactyloError(f"The time {seconds} is not a usable number of seconds.{hint}")
        if seconds - self._origin <= self._last_seconds - self._origin:
            raise DactyloError(f"Times must rise, and {seconds} came after {self._last_seconds}.")


class Resampler:
    """Interpolates frames at any rising times to 30 fps."""

    def __init__(self) -> None:
        self._previous: tuple[Floats, float] | None = None
        self._frames_emitted = 0

    def push(self, frame: Floats, seconds: float) -> Floats:
        """Add one frame, `[2, 21, 3]`, and return those that are due by then, `[n, 2, 21, 3]`."""
        previous_frame, previous_seconds = self._previous or (frame, seconds - 1)
        due = np.arange(self._frames_emitted, int(seconds * FPS + 1e-3) + 1)
        self._previous, self._frames_emitted = (frame, seconds), self._frames_emitted + len(due)
        positions = (due / FPS - previous_seconds) / (seconds - previous_seconds)
        return interpolate(np.stack([previous_frame, frame]), positions)
