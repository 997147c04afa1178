"""Writes transcripts as CSV, with one row for each clip."""

from collections.abc import Sequence

from dactylo.spelling.results import Transcript
from dactylo.tables.strings import delimited_lines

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
