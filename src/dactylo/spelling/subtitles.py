"""A transcript as WebVTT subtitles."""

import html
from itertools import groupby

from dactylo.spelling.results import Character, Transcript

_LINE = 42
_PAUSE = 1.5
_LINGER = 0.7
"""A cue outlasts its last letter by this many seconds, so that it can be read."""


def to_vtt(transcript: Transcript) -> str:
    """One cue for each run of words, broken at pauses and at the width of a line."""
    cues: list[list[list[Character]]] = []
    for is_space, run in groupby(transcript.characters, key=lambda each: each.char == " "):
        if is_space:
            continue
        word = list(run)
        if cues and _joins(cues[-1], word):
            cues[-1].append(word)
        else:
            cues.append([word])

    starts = [cue[0][0].start for cue in cues]
    blocks = ["WEBVTT\n"]
    for cue, start, following in zip(cues, starts, [*starts[1:], float("inf")], strict=False):
        end = min(cue[-1][-1].end + _LINGER, following)
        text = " ".join("".join(each.char for each in word) for word in cue)
        blocks.append(f"{_stamp(start)} --> {_stamp(end)}\n{html.escape(text, quote=False)}\n")
    return "\n".join(blocks)


def _joins(cue: list[list[Character]], word: list[Character]) -> bool:
    width = sum(len(earlier) + 1 for earlier in cue) + len(word)
    return width <= _LINE and word[0].start - cue[-1][-1].end < _PAUSE


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
