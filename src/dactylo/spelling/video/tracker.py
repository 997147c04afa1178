"""MediaPipe's hand tracker, run over a video."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dactylo.errors import DactyloError, require_extra, require_file
from dactylo.progress import progress
from dactylo.spelling.clip import Resampler
from dactylo.spelling.landmarks import POINTS, Floats
from dactylo.spelling.read.steady import Steadier


def track(path: Path, hand_model: Path | None = None) -> Iterator[Floats]:
    """A video's hands, a few frames `[n, 2, 21, 3]` at a time, as models take them."""
    require_file(path)
    require_extra("video", "Reading a video")
    from dactylo.spelling.video.pictures import pictures

    with closing(pictures(path)) as source:
        # A broken file is refused before the tracker is fetched and loaded.
        if (first := next(source, None)) is None:
            return
        steadier, resampler = Steadier(), Resampler()
        with open_landmarker(hand_model) as landmarker, progress(path.name) as advance:
            for picture in chain([first], source):
                hands = find_hands(landmarker, picture.rgb, picture.seconds)
                yield resampler.push(steadier.place(hands), picture.seconds)
                advance(picture.share, "")


def open_landmarker(hand_model: Path | None = None) -> Any:
    """A `HandLandmarker` in video mode. It looks for two hands, as the first may be idle."""
    from dactylo.spelling.video.weights import hand_model as cached_hand_model

    if hand_model:
        require_file(hand_model)
    path = hand_model or cached_hand_model()
    weights = path.read_bytes()
    try:
        from mediapipe.tasks.python import BaseOptions, vision

        options = vision.HandLandmarkerOptions(
            BaseOptions(model_asset_buffer=weights), vision.RunningMode.VIDEO, num_hands=2
        )
        return vision.HandLandmarker.create_from_options(options)
    except (ImportError, OSError) as error:
        raise DactyloError(
            f"The hand tracker cannot load a system library ({error}). On Debian or Ubuntu, run: "
            "sudo apt install libegl1 libgles2 libgl1 libglib2.0-0"
        ) from error
    except (RuntimeError, ValueError) as error:
        raise DactyloError(f"{path} is not MediaPipe's hand_landmarker.task file.") from error


def find_hands(landmarker: Any, rgb: np.ndarray, seconds: float) -> Floats:
    """The hands in one picture, `[0 to 2, 21, 3]`, in picture widths."""
    import mediapipe

    image = mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb)
    found = landmarker.detect_for_video(image, round(seconds * 1000)).hand_landmarks
    height = rgb.shape[0] / rgb.shape[1]
    points = [(point.x, point.y * height, point.z) for hand in found for point in hand]
    return np.array(points, np.float32).reshape(-1, POINTS, 3)
