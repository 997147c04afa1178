"""Keeps each physical hand in one of a frame's two places.

MediaPipe's left and right labels flip from frame to frame, so hands are followed by position.
"""

import numpy as np
from numpy.typing import NDArray

from dactylo.spelling.data.landmarks import Floats, detected, handedness, no_hands, palm_size

SAME_HAND_DISTANCE = 0.7
"""Two detections whose centres are closer than this many palms are one hand, found twice."""


class SlotTracker:
    """Follows up to two hands. The second place opens only when two are seen at once."""

    def __init__(self) -> None:
        self._centres: list[complex] = []

    def place(self, hands: Floats) -> Floats:
        """One frame's detections `[0 to 2, 21, 3]`, in any order, to a frame `[2, 21, 3]`."""
        frame: Floats = no_hands(1)[0]
        for hand, place in self.places(_centres(hands).tolist(), palm_size(hands).sum() / 2):
            frame[place] = hands[hand]
        return frame

    def places(self, found: list[complex], palm: float) -> list[tuple[int, int]]:
        """The detections that count, each with its place, from their centres and mean size."""
        # Top to bottom, so that neither the labels nor a mirror can break a tie.
        order = sorted(range(len(found)), key=lambda hand: found[hand].imag)
        if len(order) == 2 and abs(found[0] - found[1]) < SAME_HAND_DISTANCE * palm:
            order = [min(order, key=lambda hand: self._nearest(found[hand])[0])]

        if len(order) == 1:
            _, place = self._nearest(found[order[0]])
            self._centres[place : place + 1] = [found[order[0]]]
            return [(order[0], place)]
        if order:
            order = min(order, order[::-1], key=lambda way: self._travel([found[i] for i in way]))
            self._centres = [found[hand] for hand in order]
        return [(hand, place) for place, hand in enumerate(order)]

    def _nearest(self, centre: complex) -> tuple[float, int]:
        distances = ((abs(centre - last), place) for place, last in enumerate(self._centres))
        return min(distances, default=(0.0, 0))

    def _travel(self, centres: list[complex]) -> float:
        return sum(abs(now - last) for now, last in zip(centres, self._centres, strict=False))


def assign_slots(frames: Floats) -> Floats:
    """A whole clip, `[time, 2, 21, 3]`, as a `SlotTracker` would place it."""
    seen = detected(frames)
    placed = no_hands(len(frames))
    if not seen.all(axis=1).any():
        placed[seen.any(axis=1), 0] = frames[seen]
        return placed
    steadier, palms = SlotTracker(), palm_size(frames).mean(axis=1).tolist()
    for time, (centres, there) in enumerate(
        zip(_centres(frames).tolist(), seen.tolist(), strict=True)
    ):
        hands = [hand for hand in (0, 1) if there[hand]]
        for which, place in steadier.places([centres[hand] for hand in hands], palms[time]):
            placed[time, place] = frames[time, hands[which]]
    return placed


def order_left_right(frames: Floats) -> Floats:
    """Steadied frames, with each hand in the place that Holistic would label it: left, right."""
    hands = np.nan_to_num(frames - frames[:, :, :1])
    left, right = handedness(hands / np.maximum(palm_size(hands), 1e-6)[..., None, None]).sum(0)
    return frames if right >= left else frames[:, ::-1]


def _centres(hands: Floats) -> NDArray[np.complex64]:
    middle = hands[..., :2].mean(axis=-2)
    return np.asarray(middle[..., 0] + 1j * middle[..., 1])
