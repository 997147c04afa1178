"""Keeps each physical hand in one of a frame's two places.

MediaPipe's left and right labels flip from frame to frame, so hands are followed by position.
"""

import numpy as np

from dactylo.spelling.landmarks import Floats, detected, no_hands, palm_size

_SAME_HAND = 0.7
"""Two detections whose centres are closer than this many palms are one hand, found twice."""


class Steadier:
    """Follows up to two hands. The second place opens only when two are seen at once."""

    def __init__(self) -> None:
        self._centres: list[complex] = []

    def place(self, hands: Floats) -> Floats:
        """One frame's detections `[0 to 2, 21, 3]`, in any order, to a frame `[2, 21, 3]`."""
        frame: Floats = no_hands(1)[0]
        found = [complex(x, y) for x, y in hands[..., :2].mean(axis=1).tolist()]
        # Top to bottom, so that neither the labels nor a mirror can break a tie.
        order = sorted(range(len(found)), key=lambda hand: found[hand].imag)
        if len(order) == 2 and abs(found[0] - found[1]) < _SAME_HAND * palm_size(hands).mean():
            order = [min(order, key=lambda hand: self._nearest(found[hand])[0])]

        if len(order) == 2:
            order = min(order, order[::-1], key=lambda way: self._travel([found[i] for i in way]))
            frame[:] = hands[order]
            self._centres = [found[hand] for hand in order]
        elif order:
            _, place = self._nearest(found[order[0]])
            frame[place] = hands[order[0]]
            self._centres[place : place + 1] = [found[order[0]]]
        return frame

    def _nearest(self, centre: complex) -> tuple[float, int]:
        distances = ((abs(centre - last), place) for place, last in enumerate(self._centres))
        return min(distances, default=(0.0, 0))

    def _travel(self, centres: list[complex]) -> float:
        return sum(abs(now - last) for now, last in zip(centres, self._centres, strict=False))


def steadied(frames: Floats) -> Floats:
    """A whole clip, `[time, 2, 21, 3]`, as a `Steadier` would place it."""
    seen = detected(frames)
    placed = no_hands(len(frames))
    if seen.all(axis=1).any():
        steadier = Steadier()
        for time in np.flatnonzero(seen.any(axis=1)):
            placed[time] = steadier.place(frames[time, seen[time]])
    else:
        placed[seen.any(axis=1), 0] = frames[seen]
    return placed
