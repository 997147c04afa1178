"""Transcripts as files: WebVTT and SRT subtitles, ELAN's annotations, and CSV."""

import html
import math
import mimetypes
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dactylo.errors import DactyloError
from dactylo.spelling.data.files import has_landmarks
from dactylo.spelling.results import Character, Transcript, Word, split_at_spaces
from dactylo.tables.write import delimited_lines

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


_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_INSIDE = "Included_In"
"""ELAN's constraint for annotations that lie inside their parent's, with gaps allowed."""


def to_eaf(transcript: Transcript, folder: Path) -> str:
    """Return a document with a tier `words` and its child `letters`, to be saved in `folder`."""
    source = Path(transcript.source) if transcript.source else None
    source = source if source and source.is_file() else None
    # The recording's date, so that the same input always gives the same file.
    date = datetime.fromtimestamp(source.stat().st_mtime if source else 0, UTC)
    about = {"AUTHOR": "dactylo", "DATE": date.isoformat(timespec="seconds")}
    root = Element("ANNOTATION_DOCUMENT", about | _SCHEMA, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if source and not has_landmarks(source):
        SubElement(header, "MEDIA_DESCRIPTOR", _link(source, folder))
    slots = SubElement(root, "TIME_ORDER")
    words = SubElement(root, "TIER", TIER_ID="words", LINGUISTIC_TYPE_REF="word")
    letters = SubElement(
        root, "TIER", TIER_ID="letters", LINGUISTIC_TYPE_REF="letter", PARENT_REF="words"
    )
    numbers, now = count(1), 0

    def slot(seconds: float, gap: int = 0) -> str:
        """Add a time slot at least `gap` ms after the last, as no annotation may be empty."""
        nonlocal now
        now, name = max(round(seconds * 1000), now + gap), f"ts{len(slots) + 1}"
        SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(now))
        return name

    def annotate(tier: Element, text: str, start: str, end: str) -> None:
        ids = {"ANNOTATION_ID": f"a{next(numbers)}", "TIME_SLOT_REF1": start, "TIME_SLOT_REF2": end}
        annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ids)
        SubElement(annotation, "ANNOTATION_VALUE").text = text

    spelled = split_at_spaces(transcript.characters)
    for word, characters in zip(map(span_of, transcript.words), spelled, strict=True):
        start = slot(word.start)
        for letter in map(span_of, characters):
            annotate(letters, letter.text, slot(letter.start), slot(letter.end, gap=1))
        annotate(words, word.text, start, slot(word.end))

    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(next(numbers) - 1)
    timed = {"TIME_ALIGNABLE": "true", "GRAPHIC_REFERENCES": "false"}
    SubElement(root, "LINGUISTIC_TYPE", timed, LINGUISTIC_TYPE_ID="word")
    SubElement(root, "LINGUISTIC_TYPE", timed, LINGUISTIC_TYPE_ID="letter", CONSTRAINTS=_INSIDE)
    SubElement(root, "CONSTRAINT", STEREOTYPE=_INSIDE, DESCRIPTION="Letters lie inside their word")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _link(media: Path, folder: Path) -> dict[str, str]:
    """Describe a video, so that ELAN opens it, and finds it if both files are moved together."""
    link = {
        "MEDIA_URL": media.resolve().as_uri(),
        "MIME_TYPE": mimetypes.guess_type(media.name)[0] or "video/*",
    }
    with suppress(ValueError):  # on Windows, there is no such path to another drive
        relative = Path(os.path.relpath(media.resolve(), folder.resolve())).as_posix()
        if relative.isprintable():  # XML cannot hold every character that a name can
            link["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    return link


_COLUMNS = ["source", "id", "text", "confidence", "start", "end", "note"]


def to_csv(transcripts: Sequence[Transcript]) -> bytes:
    """Return the table in UTF-8. Any alternatives follow as `text_1`, `confidence_1` and so on."""
    most = max(len(each.alternatives) for each in transcripts)
    ranks = [f"{name}_{rank}" for rank in range(1, most + 1) for name in ("text", "confidence")]
    rows = [_COLUMNS + ranks, *(_row(each, most) for each in transcripts)]
    return bytes(delimited_lines([list(column) for column in zip(*rows, strict=True)], ","))


def _row(clip: Transcript, alternatives: int) -> list[object]:
    start = clip.characters[0].start if clip.characters else None
    end = clip.characters[-1].end if clip.characters else None
    ranked = [cell for each in clip.alternatives for cell in (each.text, each.confidence)]
    blanks = [None] * (2 * alternatives - len(ranked))
    return [
        clip.source,
        clip.id,
        clip.text,
        clip.confidence,
        start,
        end,
        clip.note,
        *ranked,
        *blanks,
    ]
