"""Finds hands in a picture with MediaPipe's palm and landmark models, which run on LiteRT.

The constants are those of MediaPipe's graph in video mode. A point is a complex number, x + iy in
picture widths, so one product both scales and rotates it.
"""

import io
import platform
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, has_extra, require_extra
from dactylo.native_logs import without_startup_logs
from dactylo.spelling.data.landmarks import POINTS, Floats
from dactylo.spelling.video.weights import (
    LANDMARK_MODEL,
    PALM_MODEL,
    read_hand_model,
    wrong_hand_model,
)

NO_HANDS: Floats = np.empty((0, POINTS, 3), np.float32)

Points = NDArray[np.complexfloating[Any, Any]]
Pixels = NDArray[np.uint8]

_PLATFORMS = {"linux": ("x86_64", "aarch64"), "darwin": ("arm64",), "win32": ("AMD64", "ARM64")}
"""Those that LiteRT has wheels for."""

_MAX_HANDS = 2
_ANCHOR_GRIDS = ((24, 2), (12, 6))
"""The palm detector's SSD layers, as (cells per side, anchors per cell)."""
_VALUES_PER_ANCHOR = 18
"""The x and y of a box's centre, of its size, and of seven key points."""
_MIN_PALM_SCORE = 0.5
_MIN_PRESENCE = 0.5
_NMS_IOU = 0.3
_ASSOCIATION_IOU = 0.5
"""A detected palm that overlaps a tracked hand by more than this is that hand."""

# How a box is enlarged, shifted and rotated into the region that the landmark model sees.
_PALM_SCALE = 2.6
_PALM_SHIFT = -0.5j
_PALM_ANGLE = 90.0
"""Radians, as the graph has it, although degrees were meant: a first crop leans by 27 degrees."""
_HAND_SCALE = 2.0
_HAND_SHIFT = -0.1j
_HAND_ANGLE = np.pi / 2
_HAND_AXIS = {5: 0.25, 9: 0.5, 13: 0.25}
"""A hand's axis runs from the wrist to this weighted mean of the knuckles."""
_STEADY_POINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
"""A region is fitted to these, so that it keeps its size when the fingers curl."""
_DEPTH_SCALE = 0.4
_GRID_STEPS = 64
"""A followed region snaps to a grid with this many steps to its side, and to a radian."""

# Two hands are the same if their boxes have this IoU, and this many of their landmarks are within
# this many palm lengths of each other.
_DUPLICATE_IOU = 0.2
_DUPLICATE_POINTS = 10
_DUPLICATE_PALMS = 0.2
_PALM_CORNERS = [0, 5, 17]

_ANCHORS = np.concatenate(
    [
        np.repeat((np.arange(cells) + 1j * np.arange(cells)[:, None] + 0.5 + 0.5j) / cells, each)
        for cells, each in _ANCHOR_GRIDS
    ]
)


def require_landmarker(purpose: str) -> None:
    """Raise an error that says what is missing, unless hands can be tracked here."""
    if not has_extra("video") and platform.machine() not in _PLATFORMS.get(sys.platform, ()):
        raise DactyloError(
            f"{purpose} needs LiteRT, which has no build for {sys.platform} on "
            f"{platform.machine()}. Run dactylo in a Linux container, or give it landmark files."
        )
    require_extra("video", purpose)


@dataclass(frozen=True)
class Region:
    """A rotated square of the picture."""

    centre: complex
    side: complex
    """The vector along its top edge, from left to right."""

    def project(self, points: Points) -> Points:
        """Map points from the square's own coordinates, 0 to 1, to the picture's."""
        return self.centre + self.side * (points - (0.5 + 0.5j))

    def crop(self, rgb: Pixels, size: int, border: Literal["zero", "edge"]) -> Pixels:
        """Sample `[height, width, 3]` to `[size, size, 3]`."""
        from PIL.Image import Resampling, Transform, fromarray

        height, width, _ = rgb.shape
        # MediaPipe has a pixel's centre at whole numbers, so the square starts half a pixel early.
        corners = self.project(np.array([0, 1, 1j, 1 + 1j]) - (0.5 + 0.5j) / size) * width
        low, high = _bounds(corners)
        rows, top, above, below = _overlap(low.imag, high.imag, height)
        columns, left, before, after = _overlap(low.real, high.real, width)
        window = rgb[rows, columns]
        if border == "edge" and above + below + before + after:  # Pillow would fill with zeros
            window = np.pad(window, [(above, below), (before, after), (0, 0)], "edge")
            top, left = top - above, left - before
        # Pillow interpolates slowly. Unless that would show the pixels as blocks, it is three times
        # as quick to take the nearest ones at twice the size, and average them.
        step = self.side * width / size
        times, method = (2, Resampling.NEAREST) if abs(step) > 0.5 else (1, Resampling.BILINEAR)
        origin, step = corners[0] - complex(left, top) + (0.5 + 0.5j), step / times
        matrix = step.real, -step.imag, origin.real, step.imag, step.real, origin.imag
        square = fromarray(window).transform((times * size,) * 2, Transform.AFFINE, matrix, method)
        return np.asarray(square.reduce(times))

    def snapped(self) -> "Region":
        """Round to a grid, so that two nearly equal views of a hand become exactly equal."""
        side = np.exp(np.round(np.log(self.side) * _GRID_STEPS) / _GRID_STEPS)
        step = abs(side) / _GRID_STEPS
        return Region(complex(np.round(self.centre / step) * step), complex(side))

    @property
    def box(self) -> Points:
        """The two corners of the square without its rotation."""
        half = abs(self.side) * (0.5 + 0.5j)
        return np.array([self.centre - half, self.centre + half])


class Landmarker:
    """Remembers nothing from picture to picture, so any number of threads can share one."""

    def __init__(self, hand_model: Path | None = None) -> None:
        """Load a `.task` file, or else the cached weights."""
        require_landmarker("Tracking hands")
        bundle = read_hand_model(hand_model)
        try:
            with zipfile.ZipFile(io.BytesIO(bundle)) as members, without_startup_logs():
                palms, landmarks = members.read(PALM_MODEL), members.read(LANDMARK_MODEL)
                self._palm_model = _Model(palms, len(_ANCHORS) * _VALUES_PER_ANCHOR)
                self._landmark_model = _Model(landmarks, POINTS * 3)
        except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
            raise wrong_hand_model(hand_model) from error

    def find(
        self, rgb: Pixels, last: Floats = NO_HANDS, search: bool = True, known: Floats = NO_HANDS
    ) -> Floats:
        """Return the hands in `[height, width, 3]`, as `[0 to 2, 21, 3]` in picture widths.

        The `last` picture's hands are followed, and `known` ones are taken as they are. The whole
        picture is searched for more with `search`, or if a hand is lost.
        """
        hands = list(known)
        for region in self._regions(rgb, last, hands, search):
            hand = self._locate(rgb, region)
            if hand is not None and not any(is_duplicate(hand, other) for other in hands):
                hands.append(hand)
            if len(hands) == _MAX_HANDS:
                break
        # From left to right, so that the order does not tell which was found first.
        hands.sort(key=lambda hand: hand[0, 0])
        return np.array(hands, np.float32).reshape(-1, POINTS, 3)

    def _regions(
        self, rgb: Pixels, last: Floats, found: list[Floats], search: bool
    ) -> Iterator[Region]:
        """Yield the places to look, while the caller adds the hands in them to `found`."""
        expected = len(found) + len(last)
        yield from (hand_region(hand).snapped() for hand in last)
        if search or len(found) < expected:
            for region in self._detect(rgb):
                if all(_iou(region.box, hand_region(h).box) <= _ASSOCIATION_IOU for h in found):
                    yield region

    def _detect(self, rgb: Pixels) -> list[Region]:
        """Return the regions in which the palm detector finds hands, the most confident first."""
        height, size = rgb.shape[0] / rgb.shape[1], self._palm_model.size
        letterbox = Region(0.5 + 0.5j * height, max(1, height))
        offsets, logits = self._palm_model(letterbox.crop(rgb, size, "zero"))
        scores = (1 + np.tanh(logits / 2)) / 2  # the sigmoid, without overflow
        confident = scores >= _MIN_PALM_SCORE
        palms = _to_complex(offsets.reshape(len(_ANCHORS), -1, 2)[confident]) / size
        centres, halves = palms[:, 0], palms[:, 1] / 2
        # Keep the box's corners, the wrist and the middle finger's knuckle.
        palms = np.stack([centres - halves, centres + halves, palms[:, 2], palms[:, 4]], axis=1)
        palms = letterbox.project(palms + _ANCHORS[confident, None])
        return [_palm_region(palm) for palm in weighted_nms(palms, scores[confident], _MAX_HANDS)]

    def _locate(self, rgb: Pixels, region: Region) -> Floats | None:
        """Return the landmarks, `[21, 3]`, of the hand in a region, or None if there is none."""
        size = self._landmark_model.size
        landmarks, presence = self._landmark_model(region.crop(rgb, size, "edge"))
        if not presence[0] > _MIN_PRESENCE:
            return None
        landmarks = landmarks.reshape(POINTS, 3) / size
        points = region.project(_to_complex(landmarks))
        depths = landmarks[:, 2] * abs(region.side) / _DEPTH_SCALE
        return np.stack([points.real, points.imag, depths], axis=1)


class _Model:
    """A TFLite model whose input is one square picture, with an interpreter for each caller."""

    def __init__(self, content: bytes, first_output_size: int) -> None:
        self._content = content
        self._idle = [interpreter := self._load()]
        (self._input,) = interpreter.get_input_details()
        self._outputs = interpreter.get_output_details()[:2]
        if self._outputs[0]["shape"].prod() != first_output_size:
            raise ValueError("The bundle holds another model.")
        self.size = int(self._input["shape"][1])

    def __call__(self, picture: Pixels) -> list[Floats]:
        """Run on a picture, `[size, size, 3]`, and return the first two outputs, flattened."""
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = self._load()
        np.divide(picture, np.float32(255), out=interpreter.tensor(self._input["index"])())
        interpreter.invoke()
        outputs = [interpreter.get_tensor(each["index"]).ravel() for each in self._outputs]
        self._idle.append(interpreter)
        return outputs

    def _load(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=self._content, num_threads=1)
        interpreter.allocate_tensors()
        return interpreter


def weighted_nms(detections: Points, scores: Floats, max_detections: int) -> list[Points]:
    """Average each of the best detections with those that overlap it, weighted by score.

    `detections` is `[n, points]`, and the first two points are the corners of a box.
    """
    merged: list[Points] = []
    while len(scores) and len(merged) < max_detections:
        best = scores.argmax()
        overlaps = _iou(detections[best], detections) > _NMS_IOU
        overlaps[best] = True  # a box without area does not overlap itself
        merged.append(np.average(detections[overlaps], axis=0, weights=scores[overlaps]))
        detections, scores = detections[~overlaps], scores[~overlaps]
    return merged


def _palm_region(palm: Points) -> Region:
    """Return a hand's region from a palm's two box corners, wrist and middle knuckle."""
    low, high, wrist, knuckle = palm
    rotation = _rotation(knuckle - wrist, _PALM_ANGLE)
    return _square_region((low + high) / 2, high - low, rotation, _PALM_SCALE, _PALM_SHIFT)


def hand_region(hand: Floats) -> Region:
    """Return the region in which to look for a hand, `[21, 3]`, in the next picture."""
    points = _to_complex(hand)
    knuckles = sum(points[index] * weight for index, weight in _HAND_AXIS.items())
    rotation = _rotation(knuckles - points[0], _HAND_ANGLE)
    low, high = _bounds(points[_STEADY_POINTS] / rotation)
    return _square_region(
        (low + high) / 2 * rotation, high - low, rotation, _HAND_SCALE, _HAND_SHIFT
    )


def is_duplicate(hand: Floats, other: Floats) -> bool:
    """Return whether two sets of landmarks, `[21, 3]`, are of the same hand."""
    points = _to_complex(np.stack([hand, other]))
    corners = points[:, _PALM_CORNERS]
    palm = np.abs(corners - np.roll(corners, 1, axis=1)).max()
    near = np.abs(points[0] - points[1]) < _DUPLICATE_PALMS * palm
    return bool(near.sum() >= _DUPLICATE_POINTS and _iou(*map(_bounds, points)) > _DUPLICATE_IOU)


def _rotation(axis: complex, angle: float) -> complex:
    """Return the rotation of a crop in which `axis` points at `angle`, anticlockwise from +x."""
    return complex(np.exp(1j * (np.angle(axis) + angle)))


def _square_region(
    centre: complex, size: complex, rotation: complex, scale: float, shift: complex
) -> Region:
    """Return a scaled square around a rotated box, first shifted by a share of its height."""
    side = scale * max(size.real, size.imag)
    return Region(complex(centre + shift * size.imag * rotation), complex(side * rotation))


def _to_complex(coordinates: Floats) -> Points:
    """Convert `[..., 2 or 3]` to complex points, `[...]`."""
    return coordinates[..., 0] + 1j * coordinates[..., 1]


def _bounds(points: Points) -> Points:
    """Return the two corners of the points' axis-aligned bounding box."""
    return np.array([pick(points.real) + 1j * pick(points.imag) for pick in (np.min, np.max)])


def _iou(box: Points, others: Points) -> Floats:
    """Return the intersection over union of a box, `[2]`, with others, `[..., 2]`."""
    width, height = (
        (np.minimum(a[1], b[..., 1]) - np.maximum(a[0], b[..., 0])).clip(0)
        for a, b in ((box.real, others.real), (box.imag, others.imag))
    )
    sizes = (each[..., 1] - each[..., 0] for each in (box, others))
    union = sum(size.real * size.imag for size in sizes) - width * height
    iou: Floats = width * height / np.maximum(union, np.finfo(np.float32).tiny)
    return iou


def _overlap(low: float, high: float, length: int) -> tuple[slice, int, int, int]:
    """Return the pixels of an axis that a span needs, the first, and the padding at each end."""
    start, stop = int(np.floor(low)), int(high) + 2
    first, last = min(max(start, 0), length - 1), min(max(stop, 1), length)
    return slice(first, last), first, max(first - start, 0), max(stop - last, 0)
