"""Writes a transcript as WebVTT or SRT subtitles."""

import html
import math
import re
from typing import NamedTuple

from dactylo.errors import DactyloError
from dactylo.spelling.results import Character, Transcript, Word

_MAX_LINE_LENGTH = 42
_CUE_BREAK_SECONDS = 1.5
"""A pause this long between two words starts a new cue."""
_LINGER_SECONDS = 0.7
"""A cue outlasts its last letter by this many seconds, so that it can be read."""


class Span(NamedTuple):
    """A letter, a word or a cue, with its times in seconds."""

    text: str
    start: float
    end: float


def to_vtt(transcript: Transcript) -> str:
    """Return WebVTT subtitles, with a new cue after each pause and each full line."""
    blocks = (
        f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n" for cue in cues(transcript)
    )
    return "\n".join(["WEBVTT\n", *blocks])


def to_srt(transcript: Transcript) -> str:
    """Return SubRip subtitles, with the same cues as `to_vtt`."""
    return "".join(
        f"{number}\n{_times(cue, ',')}\n{_without_tags(cue.text)}\n\n"
        for number, cue in enumerate(cues(transcript), 1)
    )


def cues(transcript: Transcript) -> list[Span]:
    """Group the words into lines, each of which stays a little after its last letter."""
    lines: list[Span] = []
    for word in map(span_of, transcript.words):
        last = lines[-1] if lines else None
        fits = last and len(last.text) + len(word.text) < _MAX_LINE_LENGTH
        if last and fits and word.start - last.end < _CUE_BREAK_SECONDS:
            lines[-1] = Span(f"{last.text} {word.text}", last.start, word.end)
        else:
            lines.append(word)
    next_starts = [*(line.start for line in lines[1:]), math.inf]
    return [
        line._replace(end=min(line.end + _LINGER_SECONDS, next_start))
        for line, next_start in zip(lines, next_starts, strict=False)
    ]


def span_of(timed: Word | Character) -> Span:
    """Return a word or a letter with its times, or refuse one that has none."""
    if timed.start is None or timed.end is None:
        raise DactyloError("Subtitles need times, and an encoder-decoder gives none.")
    return Span(timed.text if isinstance(timed, Word) else timed.char, timed.start, timed.end)


def _without_tags(text: str) -> str:
    """Break up what a player would take for markup. SRT has no escapes, so this is invisible."""
    return re.sub(r"[<{]|-(?=->)", "\\g<0>\N{WORD JOINER}", text)


def _times(cue: Span, decimal_mark: str) -> str:
    return f"{_timestamp(cue.start)} --> {_timestamp(cue.end)}".replace(".", decimal_mark)


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
