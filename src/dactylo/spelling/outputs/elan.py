"""Writes a transcript in ELAN's annotation format, EAF 3.0."""

import mimetypes
import os
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dactylo.spelling.data.landmark_files import has_landmarks
from dactylo.spelling.outputs.subtitles import span_of
from dactylo.spelling.results import Transcript, split_at_spaces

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
