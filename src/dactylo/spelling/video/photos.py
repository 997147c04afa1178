"""Finds the hand in a photo."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, require_file
from dactylo.kinds import HEIC, first_bytes
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import FPS, Floats, no_hands
from dactylo.spelling.video.landmarker import (
    MAX_PIXELS,
    MAX_SIDE,
    Landmarker,
    open_landmarker,
    require_landmarker,
)

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF")
_GREY = 128
_MARGINS = (0.0, 0.6)
"""Grey margins to try in turn, in picture sizes. The detector misses a hand that fills the view."""
_PASSES = 3
"""The first pass crops around the palm. Each later one crops around the last pass's landmarks."""
_BLANK = np.zeros((8, 8, 3), np.uint8)


class Photo(NamedTuple):
    rgb: NDArray[np.uint8]
    """`[height, width, 3]`, upright."""
    hand: Floats | None
    """`[21, 3]` in picture widths."""

    def held(self) -> Clip:
        """Return the hand as a clip that holds it for a second."""
        frames = no_hands(FPS)
        if self.hand is not None:
            frames[:, 0] = self.hand
        return Clip(frames)


class PhotoReader:
    """Reads any number of photos with one landmarker, which is opened for the first."""

    def __init__(self, hand_model: Path | None = None) -> None:
        self._hand_model = hand_model
        self._landmarker: Landmarker | None = None

    def read(self, path: Path) -> Photo:
        """Decode a photo, and find its hand. Of two, that is the one that reaches higher."""
        rgb = _decode(path)
        for margin in _MARGINS:
            pixels = round(margin * max(rgb.shape))
            padded = np.pad(
                rgb, [(pixels, pixels), (pixels, pixels), (0, 0)], constant_values=_GREY
            )
            if len(hands := self._find(padded)):
                hand = hands[hands[..., 1].min(axis=1).argmin()]
                hand = (hand * padded.shape[1] - [pixels, pixels, 0]) / rgb.shape[1]
                return Photo(rgb, hand.astype(np.float32))
        return Photo(rgb, None)

    def close(self) -> None:
        if self._landmarker:
            self._landmarker.close()
        self._landmarker = None

    def _find(self, rgb: NDArray[np.uint8]) -> Floats:
        self._landmarker = self._landmarker or open_landmarker(self._hand_model)
        self._landmarker.find(_BLANK)  # so that it loses the hands of the last picture
        hands = self._landmarker.find(rgb)
        for _ in range(_PASSES - 1 if len(hands) else 0):
            hands = refined if len(refined := self._landmarker.find(rgb)) else hands
        return hands


def _decode(path: Path) -> NDArray[np.uint8]:
    require_file(path)
    require_landmarker("Reading a photo")
    from PIL import Image, ImageOps

    if HEIC.match(first_bytes(path)):
        raise DactyloError(f"{path} is a HEIC photo, which cannot be read. Export it as JPEG.")
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            image.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG then decodes at a smaller size
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format in ("PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
                raise DactyloError(f"{path} is an animation. Save it as MP4 or GIF.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip these to white
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            rgba = upright.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise DactyloError(f"{path} has too many pixels. Scale it down.") from error
    except PermissionError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise DactyloError(f"{path} is not a whole photo. Use a JPEG, PNG or WebP file.") from error
    rgba.thumbnail((MAX_SIDE, MAX_SIDE))
    backdrop = Image.new("RGBA", rgba.size, (_GREY,) * 3)
    return np.array(Image.alpha_composite(backdrop, rgba).convert("RGB"))
