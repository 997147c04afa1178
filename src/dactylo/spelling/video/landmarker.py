"""Chooses the hand landmarker: MediaPipe where it is installed, and LiteRT otherwise."""

import platform
import sys
from collections.abc import Callable
from importlib import metadata, util
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, require_extra, require_file
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.video import weights
from dactylo.spelling.video.litert_landmarker import LiteRtLandmarker
from dactylo.spelling.video.mediapipe_landmarker import MediaPipeLandmarker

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
