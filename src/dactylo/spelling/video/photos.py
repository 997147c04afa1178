"""Decodes photos and animations with Pillow, and finds the hand in a photo."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, has_extra
from dactylo.kinds import HEIC, Kind, first_bytes, kind_of
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.video.landmarker import NO_HANDS, Landmarker
from dactylo.spelling.video.truncation import lacks_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 8192 * 8192
"""The largest picture that is decoded."""
MAX_SIDE = 1280
"""Videos and photos are scaled down to this. A hand is seen at 224 pixels, so more is wasted."""

_ANIMATED_FORMATS = ("PNG", "WEBP", "AVIF", "GIF")
_FORMATS = ("JPEG", "BMP", "TIFF", *_ANIMATED_FORMATS)
_DEFAULT_MILLISECONDS = 100
"""How long browsers show a frame of an animation that gives it no time."""
_PILLOW_ERRORS = OSError, SyntaxError, ValueError, EOFError, LookupError, RuntimeError, struct.error
"""What its formats raise for a damaged file."""
_GREY = 128
_MARGINS = (0.0, 0.6)
"""Grey margins to try in turn, in picture sizes. The detector misses a hand that fills the view."""
_PASSES = 3
"""The first pass crops around the palm. Each later one crops around the last pass's landmarks."""


def hand_in_photo(landmarker: Landmarker, rgb: NDArray[np.uint8]) -> Floats:
    """Return `[0 or 1, 21, 3]` in picture widths. Of two hands, it is the one that is higher."""
    for margin in _MARGINS:
        pixels = round(margin * max(rgb.shape))
        padded = np.pad(rgb, [(pixels, pixels), (pixels, pixels), (0, 0)], constant_values=_GREY)
        if len(hands := landmarker.find(padded)):
            for _ in range(_PASSES - 1):
                hands = found if len(found := landmarker.find(padded, hands, False)) else hands
            hand = hands[[hands[..., 1].min(axis=1).argmin()]]
            hand = (hand * padded.shape[1] - [pixels, pixels, 0]) / rgb.shape[1]
            return np.asarray(hand, np.float32)
    return NO_HANDS


def read_photo(path: Path) -> NDArray[np.uint8]:
    """Return `[height, width, 3]`, upright."""
    with _open_image(path) as image:
        return _to_rgb(image)


def is_read_by_pillow(path: Path) -> bool:
    """Return whether Pillow reads a path. FFmpeg has no decoder for an animated WebP."""
    return path.is_dir() or kind_of(path) is Kind.PHOTO


def is_photo(path: Path) -> bool:
    """Return whether a file is a still. A GIF may be one, and a WebP or a PNG may be a video."""
    is_named_so = kind_of(path) is Kind.PHOTO and not path.is_dir()
    is_whole_gif = first_bytes(path).startswith(b"GIF8") and not lacks_bytes(path, "gif")
    if (is_named_so or is_whole_gif) and has_extra("video"):
        with suppress(DactyloError, OSError), _open_image(path) as image:  # reading it says why
            return not (image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False))
    return is_named_so


def animation_frames(path: Path) -> Iterator[tuple[NDArray[np.uint8], float, float]]:
    """Yield each picture `[height, width, 3]`, its time in seconds, and the progress to 1."""
    with _open_image(path) as image:
        count, milliseconds = getattr(image, "n_frames", 1), 0
        for number in range(count):
            image.seek(number)
            yield _to_rgb(image), milliseconds / 1000, (number + 1) / count
            milliseconds += image.info.get("duration") or _DEFAULT_MILLISECONDS


@contextmanager
def _open_image(path: Path) -> Iterator["Image"]:
    """Open a file, and turn Pillow's errors into messages that name the cause."""
    from PIL import Image

    if HEIC.match(first_bytes(path)):
        raise DactyloError(f"{path} is a HEIC photo, which cannot be read. Export it as JPEG.")
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            image.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG then decodes at a smaller size
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise DactyloError(f"{path} has too many pixels. Scale it down.") from error
    except PermissionError:
        raise
    except _PILLOW_ERRORS as error:
        raise DactyloError(
            f"{path} is not a whole photo or animation. Use a JPEG, PNG or WebP file."
        ) from error


def _to_rgb(image: "Image") -> NDArray[np.uint8]:
    from PIL import Image, ImageOps

    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # Pillow would clip these to white
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    rgba = upright.convert("RGBA")
    rgba.thumbnail((MAX_SIDE, MAX_SIDE))
    backdrop = Image.new("RGBA", rgba.size, (_GREY,) * 3)
    return np.array(Image.alpha_composite(backdrop, rgba).convert("RGB"))
