"""Writes a transcript as WebVTT subtitles."""

import html
import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dactylo.errors import DactyloError
from dactylo.spelling.results import Transcript

_MAX_LINE_LENGTH = 42
_CUE_BREAK_SECONDS = 1.5
"""A pause this long between two words starts a new cue."""
_LINGER_SECONDS = 0.7
"""A cue outlasts its last letter by this many seconds, so that it can be read."""


class _Cue(NamedTuple):
    text: str
    start: float
    end: float


def to_vtt(transcript: Transcript) -> str:
    """Return WebVTT subtitles, with a new cue after each pause and each full line."""
    cues: list[_Cue] = []
    for word in _word_cues(transcript):
        last = cues[-1] if cues else None
        fits = last and len(last.text) + len(word.text) < _MAX_LINE_LENGTH
        if last and fits and word.start - last.end < _CUE_BREAK_SECONDS:
            cues[-1] = _Cue(f"{last.text} {word.text}", last.start, word.end)
        else:
            cues.append(word)

    blocks = ["WEBVTT\n"]
    next_starts = [*(cue.start for cue in cues[1:]), math.inf]
    for cue, next_start in zip(cues, next_starts, strict=False):
        end = min(cue.end + _LINGER_SECONDS, next_start)
        times = f"{_timestamp(cue.start)} --> {_timestamp(end)}"
        blocks.append(f"{times}\n{html.escape(cue.text, quote=False)}\n")
    return "\n".join(blocks)


def _word_cues(transcript: Transcript) -> Iterator[_Cue]:
    for is_space, run in groupby(transcript.characters, key=lambda each: each.char == " "):
        word = list(run)
        if word[0].start is None or word[-1].end is None:
            raise DactyloError("Subtitles need times, and an encoder-decoder gives none.")
        if not is_space:
            yield _Cue("".join(each.char for each in word), word[0].start, word[-1].end)


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
