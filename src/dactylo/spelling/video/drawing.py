"""Writes an MP4 with the hands and the text drawn on it: on their video, or on a plain backdrop."""

from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import cache
from itertools import chain, pairwise
from pathlib import Path

import av
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dactylo.errors import DactyloError
from dactylo.files import atomic_file
from dactylo.progress import progress
from dactylo.spelling.data.files import has_landmarks
from dactylo.spelling.data.landmarks import (
    FPS,
    KNUCKLES,
    PARENTS,
    Floats,
    detected,
    no_hands,
    palm_size,
)
from dactylo.spelling.outputs import Span, cues, span_of
from dactylo.spelling.results import Sketch, Transcript, sketch_of
from dactylo.spelling.video.pictures import open_video
from dactylo.spelling.video.sound import SoundCopy
from dactylo.spelling.video.tracking import Footage, track_one

_BONES = [*enumerate(PARENTS, 1), *pairwise(KNUCKLES)]
_BONE_COLOUR, _JOINT_COLOUR = (40, 160, 255), (255, 255, 255)
_BACKDROP_COLOUR, _BACKDROP_SIDE = (48, 52, 60), 640
_FILLED, _CENTRE = 0.72, (0.5, 0.42, 0)
"""How much of the backdrop the hands may span, and around where. The text is below them."""
_TEXT_SIZE = 1 / 11
"""In picture heights or widths, whichever is less."""
_TIME_BASE = Fraction(1, 90_000)

_Scenes = Generator[tuple[Image.Image, Floats, float], None, None]
"""Each picture with its frame of hands, `[2, 21, 3]` in picture widths, and its time."""


def write_video(transcript: Transcript, path: Path, hand_model: Path | None) -> None:
    """Write H.264, with the source's sound. A transcript without hands is tracked for them."""
    source = Path(transcript.source) if transcript.source else None
    source = source if source and not has_landmarks(source) else None
    sketch = sketch_of(transcript)
    if source:
        scenes = _on_video(source, sketch or _tracked(source, hand_model))
    elif sketch:
        scenes = _on_backdrop(sketch.hands)
    else:
        raise DactyloError(
            f"The transcript of {transcript.source or 'an array'} has no hands to draw. Get it "
            "from `transcribe`, or from `transcribe_all` with `keep_hands=True`."
        )
    captions = list(_captions(transcript))
    with closing(scenes), atomic_file(path) as file, av.open(file, "w", "mp4") as container:
        first = next(scenes)
        stream = _add_stream(container, *first[0].size)
        with closing(SoundCopy(source, container)) as sound:
            for image, hands, seconds in chain([first], scenes):
                _draw_hands(image, hands[detected(hands)])
                at = bisect_right(captions, seconds, key=lambda caption: caption.start) - 1
                if at >= 0 and seconds < captions[at].end:
                    _draw_text(image, captions[at].text)
                frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
                frame.pts, frame.time_base = round(seconds / _TIME_BASE), _TIME_BASE
                container.mux(stream.encode(frame))
                sound.copy_until(seconds)
            container.mux(stream.encode())
            sound.finish()


def _add_stream(container: av.container.OutputContainer, width: int, height: int) -> av.VideoStream:
    if "libx264" not in av.codecs_available:
        raise DactyloError("This build of PyAV cannot write H.264. Install its wheel with pip.")
    stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "20"})
    assert isinstance(stream, av.VideoStream)
    # Players need this pixel format, and it needs even sides.
    stream.pix_fmt, stream.width, stream.height = "yuv420p", width + width % 2, height + height % 2
    stream.codec_context.time_base = _TIME_BASE
    return stream


def _tracked(source: Path, hand_model: Path | None) -> Sketch:
    with track_one(Footage(source), hand_model) as video:
        frames = chain([no_hands(video.first_frame)], *map(list, video.recordings()))
        return Sketch(np.concatenate(list(frames)), FPS)


def _on_video(source: Path, sketch: Sketch) -> _Scenes:
    video = open_video(source, sketch.fps)
    with closing(video.pictures()) as pictures, progress(f"Drawing {source.name}") as advance:
        for number, picture in enumerate(pictures):
            image, frame = Image.fromarray(picture.rgb()), round(picture.seconds * FPS)
            if frame and not number:  # so that the copy has the same times
                yield Image.new("RGB", image.size), no_hands(1)[0], 0
            yield image, sketch.hands[min(frame, len(sketch.hands) - 1)], picture.seconds
            advance(picture.share, "")


def _on_backdrop(frames: Floats) -> _Scenes:
    """Landmarks may be in any unit, so the view is fitted to where the hands go."""
    if len(points := frames[detected(frames)].reshape(-1, 3)):
        low, high = np.percentile(points, [0.1, 99.9], axis=0)
        frames = (frames - (low + high) / 2) * _FILLED / max(high[:2] - low[:2]) + _CENTRE
    for number, hands in enumerate(frames if len(frames) else no_hands(1)):
        yield Image.new("RGB", (_BACKDROP_SIDE,) * 2, _BACKDROP_COLOUR), hands, number / FPS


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
