"""Writes a copy of a video or a photo as MP4, with the hands and the text drawn on it."""

from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import cache
from itertools import pairwise
from pathlib import Path

import av
import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dactylo.errors import DactyloError
from dactylo.files import atomic_file
from dactylo.spelling.data.landmarks import FPS, KNUCKLES, PARENTS, POINTS, Floats, palm_size
from dactylo.spelling.outputs import Span, cues, span_of
from dactylo.spelling.results import Transcript
from dactylo.spelling.video.photos import PhotoReader, is_photo
from dactylo.spelling.video.tracker import open_video

_BONES = [*enumerate(PARENTS, 1), *pairwise(KNUCKLES)]
_BONE_COLOUR, _JOINT_COLOUR = (40, 160, 255), (255, 255, 255)
_TEXT_SIZE = 1 / 11
"""In picture heights or widths, whichever is less."""
_TIME_BASE = Fraction(1, 90_000)


def write_video(transcript: Transcript, path: Path, hand_model: Path | None) -> None:
    """Write H.264 without sound. The hands are tracked again, so that none need be kept."""
    assert transcript.source
    captions = list(_captions(transcript))
    with (
        closing(_pictures(Path(transcript.source), hand_model)) as pictures,
        atomic_file(path) as file,
        av.open(file, "w", "mp4") as container,
    ):
        stream = None
        for rgb, hands, seconds in pictures:
            image = Image.fromarray(rgb)
            _draw_hands(image, hands)
            at = bisect_right(captions, seconds, key=lambda caption: caption.start) - 1
            if at >= 0 and seconds < captions[at].end:
                _draw_text(image, captions[at].text)
            if not stream:
                stream = _add_stream(container, *image.size)
            frame = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
            frame.pts, frame.time_base = round(seconds / _TIME_BASE), _TIME_BASE
            container.mux(stream.encode(frame))
        assert stream
        container.mux(stream.encode())


def _add_stream(container: av.container.OutputContainer, width: int, height: int) -> av.VideoStream:
    if "libx264" not in av.codecs_available:
        raise DactyloError("This build of PyAV cannot write H.264. Install its wheel with pip.")
    stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "20"})
    assert isinstance(stream, av.VideoStream)
    # Players need this pixel format, and it needs even sides.
    stream.pix_fmt, stream.width, stream.height = "yuv420p", width + width % 2, height + height % 2
    stream.codec_context.time_base = _TIME_BASE
    return stream


def _pictures(
    source: Path, hand_model: Path | None
) -> Generator[tuple[NDArray[np.uint8], Floats, float], None, None]:
    """Yield each picture with its hands, `[0 to 2, 21, 3]`, and its time."""
    if is_photo(source):
        with closing(PhotoReader(hand_model)) as photos:
            rgb, hand = photos.read(source)
        hands = np.empty((0, POINTS, 3)) if hand is None else hand[None]
        yield from ((rgb, hands, frame / FPS) for frame in range(FPS))
        return
    with open_video(source, hand_model) as video:
        if video.first_frame:  # so that the copy has the same times
            yield np.zeros((video.height, video.width, 3), np.uint8), np.empty((0, POINTS, 3)), 0
        for picture, hands, _ in video.pictures():
            yield picture.rgb, hands, picture.seconds


def _captions(transcript: Transcript) -> Iterator[Span]:
    """Yield what to show from each letter on: its subtitle's line, up to that letter."""
    letters = (span_of(each) for each in transcript.characters if each.char != " ")
    for cue in cues(transcript):
        for length, char in enumerate(cue.text, 1):
            if char != " ":
                yield Span(cue.text[:length], next(letters).start, cue.end)


def _draw_hands(image: Image.Image, hands: Floats) -> None:
    pen = ImageDraw.Draw(image)
    for hand in hands * image.width:
        points, thickness = hand[:, :2].tolist(), max(1, round(palm_size(hand) / 25))
        for first, second in _BONES:
            pen.line([*points[first], *points[second]], _BONE_COLOUR, thickness)
        for point in points:
            pen.circle(point, thickness, _JOINT_COLOUR)


def _draw_text(image: Image.Image, text: str) -> None:
    pen, size = ImageDraw.Draw(image, "RGBA"), max(8, round(_TEXT_SIZE * min(image.size)))
    while size > 8 and _font(size).getlength(text) > image.width - size:
        size -= 1
    font, position = _font(size), (image.width / 2, image.height - size)
    left, _, right, _ = pen.textbbox(position, text, font, "mm")
    box = left - size / 3, position[1] - 0.7 * size, right + size / 3, position[1] + 0.7 * size
    pen.rounded_rectangle(box, size / 4, (0, 0, 0, 190))
    pen.text(position, text, "white", font, "mm")


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no accented letters.
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
