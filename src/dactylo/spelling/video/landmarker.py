"""Chooses the hand landmarker: MediaPipe where it is installed, and LiteRT otherwise."""

import platform
import sys
from collections.abc import Callable
from functools import partial
from importlib import metadata, util
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, require_extra, require_file
from dactylo.native_logs import without_startup_logs
from dactylo.spelling.data.landmarks import FPS, POINTS, Floats
from dactylo.spelling.video import weights
from dactylo.spelling.video.litert_landmarker import LiteRtLandmarker

MAX_PIXELS = 8192 * 8192
"""The largest picture that is decoded."""
MAX_SIDE = 1280
"""Videos and photos are scaled down to this. A hand is seen at 224 pixels, so more is wasted."""

_MEDIAPIPE_RELEASES = ("0.10.32", "0.10.33")
"""Later releases send usage metrics, so they are not used even when installed."""
_PLATFORMS = {"linux": ("x86_64", "aarch64"), "darwin": ("arm64",), "win32": ("AMD64", "ARM64")}
"""The platforms on which the `video` extra installs one of the two."""


class Landmarker(Protocol):
    """Tracks hands from picture to picture, and runs its detector while it has room for more."""

    def find(self, rgb: NDArray[np.uint8]) -> Floats:
        """Return the hands in the next `[height, width, 3]`: `[hands, 21, 3]` in picture widths."""

    def close(self) -> None: ...


def require_landmarker(purpose: str) -> Callable[[bytes, int], Landmarker]:
    """Return the class of the installed landmarker, or raise an error that says what is missing."""
    release = next((each.version for each in metadata.distributions(name="mediapipe")), None)
    has_mediapipe = release in _MEDIAPIPE_RELEASES and util.find_spec("mediapipe")
    installed = has_mediapipe or util.find_spec("ai_edge_litert")
    if not installed and platform.machine() not in _PLATFORMS.get(sys.platform, ()):
        raise DactyloError(
            f"{purpose} needs MediaPipe or LiteRT, and neither has a usable build for "
            f"{sys.platform} on {platform.machine()}. Run dactylo in a Linux container, or give "
            "it landmark files."
        )
    require_extra("video", purpose)
    if not installed:
        raise DactyloError(
            f"{purpose} needs LiteRT, or MediaPipe {' or '.join(_MEDIAPIPE_RELEASES)}: later "
            'releases report usage. In a clone of dactylo, run: pip install ".[video]"'
        )
    return MediaPipeLandmarker if has_mediapipe else LiteRtLandmarker


def open_landmarker(hand_model: Path | None = None, hands: int = 2) -> Landmarker:
    """Open a landmarker for up to `hands` hands, from a `.task` file or the cached weights."""
    landmarker_class = require_landmarker("Tracking hands")
    path = hand_model or weights.hand_model()
    require_file(path)
    try:
        return landmarker_class(path.read_bytes(), hands)
    except (RuntimeError, ValueError) as error:
        raise DactyloError(f"{path} is not MediaPipe's hand_landmarker.task file.") from error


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
