"""Hand landmarks from MediaPipe's `HandLandmarker`."""

from functools import partial
from itertools import count
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError
from dactylo.native_logs import without_startup_logs
from dactylo.spelling.data.landmarks import FPS, POINTS, Floats

_has_warned = Event()
"""MediaPipe logs a warning at the first palm that it finds in a process."""


class MediaPipeLandmarker:
    def __init__(self, bundle: bytes, hands: int) -> None:
        try:
            self._task = _open_task(bundle, hands)
        except (ImportError, OSError) as error:
            raise DactyloError(
                f"The hand tracker cannot load a system library ({error}). On Debian or Ubuntu, "
                "run: sudo apt install libegl1 libgles2 libgl1 libglib2.0-0"
            ) from error
        self._milliseconds = count(step=round(1000 / FPS))  # MediaPipe only needs rising times

    def find(self, rgb: NDArray[np.uint8]) -> Floats:
        found = self._task.detect_for_video(_image(rgb), next(self._milliseconds)).hand_landmarks
        height = rgb.shape[0] / rgb.shape[1]
        points = [(point.x, point.y * height, point.z) for hand in found for point in hand]
        return np.array(points, np.float32).reshape(-1, POINTS, 3)

    def close(self) -> None:
        self._task.close()


def _open_task(bundle: bytes, hands: int) -> Any:
    # Outside the log filter: this import moves descriptor 2, which on Windows would undo it.
    from mediapipe.tasks.python import BaseOptions, vision

    create = vision.HandLandmarker.create_from_options
    weights = BaseOptions(model_asset_buffer=bundle)
    options = partial(vision.HandLandmarkerOptions, weights, vision.RunningMode.VIDEO)
    with without_startup_logs():
        if not _has_warned.is_set():
            # With no threshold a black picture has a palm, so the warning comes while filtered.
            with create(options(min_hand_detection_confidence=0)) as task:
                task.detect_for_video(_image(np.zeros((8, 8, 3), np.uint8)), 0)
            _has_warned.set()
        return create(options(num_hands=hands))


def _image(rgb: NDArray[np.uint8]) -> Any:
    import mediapipe

    return mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb)
