"""A transcript as WebVTT subtitles."""

import html
import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dactylo.errors import DactyloError
from dactylo.spelling.results import Transcript

_LINE = 42
_PAUSE = 1.5
_LINGER = 0.7
"""A cue outlasts its last letter by this many seconds, so that it can be read."""


class _Words(NamedTuple):
    text: str
    start: float
    end: float


def to_vtt(transcript: Transcript) -> str:
    """One cue for each run of words, broken at pauses and at the width of a line."""
    cues: list[_Words] = []
    for word in _words(transcript):
        last = cues[-1] if cues else None
        if last and len(last.text) + len(word.text) < _LINE and word.start - last.end < _PAUSE:
            cues[-1] = _Words(f"{last.text} {word.text}", last.start, word.end)
        else:
            cues.append(word)

    blocks = ["WEBVTT\n"]
    for cue, following in zip(cues, [*(cue.start for cue in cues[1:]), math.inf], strict=False):
        times = f"{_stamp(cue.start)} --> {_stamp(min(cue.end + _LINGER, following))}"
        blocks.append(f"{times}\n{html.escape(cue.text, quote=False)}\n")
    return "\n".join(blocks)


def _words(transcript: Transcript) -> Iterator[_Words]:
    for is_space, run in groupby(transcript.characters, key=lambda each: each.char == " "):
        word = list(run)
        if word[0].start is None or word[-1].end is None:
            raise DactyloError("Subtitles need times, and an encoder-decoder gives none.")
        if not is_space:
            yield _Words("".join(each.char for each in word), word[0].start, word[-1].end)


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
