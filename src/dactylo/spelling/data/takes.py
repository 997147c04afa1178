"""A data set folder that grows by one take at a time, and is whole after each."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dactylo.errors import DactyloError
from dactylo.files import write_atomically
from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.corpus import MAX_TRAINING_FRAMES
from dactylo.spelling.data.dataset import INDEX_FILE
from dactylo.spelling.data.landmarks import FPS, Floats, detected, no_hands
from dactylo.spelling.data.parquet import write_landmarks
from dactylo.spelling.data.resampling import LiveFrames
from dactylo.tables.named import read_table

_COLUMNS = ("path", "sequence_id", "participant_id", "phrase", "fps", "origin")
_PHRASE = re.compile(r"[a-z0-9 ]{1,100}")
_FEWEST_A_LETTER = FPS // 6
"""Frames with a hand. Nobody spells faster."""


class TakeStore:
    """Files are named by number alone, so no caller's text reaches a path."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise DactyloError(f"{folder} is a file. Name a folder for --recordings.")
        self.folder, self._lock = folder, threading.Lock()

    def counts(self) -> Counter[str]:
        """How many takes each phrase has."""
        with self._lock:  # Windows cannot replace the table while it is being read
            return Counter(normalize_phrase(row["phrase"]) for row in self._rows())

    def add(self, phrase: str, frames: Iterable[tuple[Floats, float]]) -> int:
        """Keep a take, given as each frame's hands and time. Gives its `sequence_id`."""
        if not _PHRASE.fullmatch(phrase := normalize_phrase(phrase)):
            raise DactyloError("A phrase has 1 to 100 letters from a to z, digits and spaces.")
        clip = _resampled(frames)
        if detected(clip).any(axis=1).sum() < _FEWEST_A_LETTER * len(phrase):
            raise DactyloError("No hand was in view for long enough. Record it again.")
        with self._lock:
            rows = self._rows()
            taken = (int(row["sequence_id"]) for row in rows if row["sequence_id"].isdecimal())
            number = max(taken, default=0) + 1
            while (path := self.folder / _file(number)).exists():
                number += 1
            path.parent.mkdir(parents=True, exist_ok=True)
            # The landmarks come first, so the table never names a file that is not there.
            write_landmarks(path, {number: clip})
            own = (_file(number), number, "me", phrase, FPS, "recorded")
            try:
                self._write([*rows, dict(zip(_COLUMNS, map(str, own), strict=True))])
            except OSError:  # as when Excel has the table open. The page will send the take again.
                path.unlink()
                raise
        return number

    def remove(self, number: int) -> bool:
        """Delete a take that `add` made. False if there is none of that number."""
        with self._lock:
            rows = self._rows()
            kept = [row for row in rows if row["path"] != _file(number)]
            if len(kept) < len(rows):
                self._write(kept)
                (self.folder / _file(number)).unlink(missing_ok=True)
        return len(kept) < len(rows)

    def _rows(self) -> list[dict[str, str]]:
        """Read each time, as the user may have edited the table."""
        table = self.folder / INDEX_FILE
        rows = read_table(table, ("path", "phrase")) if table.exists() else []
        return [dict.fromkeys(_COLUMNS, "") | row.cells for row in rows]

    def _write(self, rows: list[dict[str, str]]) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(rows[0] if rows else _COLUMNS), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        write_atomically(self.folder / INDEX_FILE, text.getvalue())


def _file(number: int) -> str:
    return f"takes/{number}.parquet"


def _resampled(frames: Iterable[tuple[Floats, float]]) -> Floats:
    arrivals, parts, length = LiveFrames(), [no_hands(0)], 0
    for hands, seconds in frames:
        skipped, due = arrivals.push(hands, seconds)
        length += skipped + len(due)
        if length > MAX_TRAINING_FRAMES:
            raise DactyloError(f"A take may last {MAX_TRAINING_FRAMES // FPS} seconds at most.")
        parts += [no_hands(skipped), due]
    return np.concatenate(parts)
