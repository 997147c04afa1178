"""What finds hands in pictures: MediaPipe where it is installed, and LiteRT otherwise."""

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

_MEDIAPIPE_RELEASES = ("0.10.32", "0.10.33")
"""Later ones send usage metrics, so a user's own is passed over."""
_PLATFORMS = {"linux": ("x86_64", "aarch64"), "darwin": ("arm64",), "win32": ("AMD64", "ARM64")}
"""Where the `video` extra brings one of the two."""


class Landmarker(Protocol):
    """Follows hands from each picture to the next, and searches while it has fewer than it may."""

    def find(self, rgb: NDArray[np.uint8]) -> Floats:
        """The hands in the next picture: `[height, width, 3]` to `[hands, 21, 3]`, in widths."""

    def close(self) -> None: ...


def require_landmarker(purpose: str) -> Callable[[bytes, int], Landmarker]:
    """The kind of landmarker that is installed. Without one, refuse and say why."""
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
    """A landmarker for so many hands, with the cached weights unless a `.task` file is given."""
    kind = require_landmarker("Tracking hands")
    path = hand_model or weights.hand_model()
    require_file(path)
    try:
        return kind(path.read_bytes(), hands)
    except (RuntimeError, ValueError) as error:
        raise DactyloError(f"{path} is not MediaPipe's hand_landmarker.task file.") from error
