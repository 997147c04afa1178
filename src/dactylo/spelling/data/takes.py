"""Saves recorded takes to a data set folder, which is valid after every one."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dactylo.errors import DactyloError, arg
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
_MIN_FRAMES_PER_LETTER = FPS // 6
"""Only frames with a hand count. Nobody spells faster than this."""


class TakeStore:
    """Adds and removes takes. Files are named by number, so no caller's text reaches a path."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise DactyloError(f"{folder} is a file. Name a folder for {arg('recordings')}.")
        self.folder, self._lock = folder, threading.Lock()

    def counts(self) -> Counter[str]:
        """Count the takes of each phrase."""
        with self._lock:  # Windows cannot replace the table while it is being read
            return Counter(normalize_phrase(row["phrase"]) for row in self._read_rows())

    def add(self, phrase: str, frames: Iterable[tuple[Floats, float]]) -> int:
        """Save a take, given as each frame's hands and time, and return its `sequence_id`."""
        if not _PHRASE.fullmatch(phrase := normalize_phrase(phrase)):
            raise DactyloError("A phrase has 1 to 100 letters from a to z, digits and spaces.")
        clip = _resample(frames)
        if detected(clip).any(axis=1).sum() < _MIN_FRAMES_PER_LETTER * len(phrase):
            raise DactyloError("No hand was in view for long enough. Record it again.")
        with self._lock:
            rows = self._read_rows()
            used_ids = (int(row["sequence_id"]) for row in rows if row["sequence_id"].isdecimal())
            number = max(used_ids, default=0) + 1
            while (path := self.folder / _take_path(number)).exists():
                number += 1
            path.parent.mkdir(parents=True, exist_ok=True)
            # The landmarks come first, so the table never names a file that is not there.
            write_landmarks(path, {number: clip})
            values = (_take_path(number), number, "me", phrase, FPS, "recorded")
            try:
                self._write_rows([*rows, dict(zip(_COLUMNS, map(str, values), strict=True))])
            except OSError:  # as when Excel has the table open. The page will send the take again.
                path.unlink()
                raise
        return number

    def remove(self, number: int) -> bool:
        """Delete a take that `add` saved, and return whether there was one of that number."""
        with self._lock:
            rows = self._read_rows()
            kept = [row for row in rows if row["path"] != _take_path(number)]
            if len(kept) < len(rows):
                self._write_rows(kept)
                (self.folder / _take_path(number)).unlink(missing_ok=True)
        return len(kept) < len(rows)

    def _read_rows(self) -> list[dict[str, str]]:
        """Read the table afresh, as the user may have edited it."""
        table = self.folder / INDEX_FILE
        rows = read_table(table, ("path", "phrase")) if table.exists() else []
        return [dict.fromkeys(_COLUMNS, "") | row.cells for row in rows]

    def _write_rows(self, rows: list[dict[str, str]]) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(rows[0] if rows else _COLUMNS), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        write_atomically(self.folder / INDEX_FILE, text.getvalue())


def _take_path(number: int) -> str:
    return f"takes/{number}.parquet"


def _resample(frames: Iterable[tuple[Floats, float]]) -> Floats:
    live, parts, length = LiveFrames(), [no_hands(0)], 0
    for hands, seconds in frames:
        skipped, due = live.push(hands, seconds)
        length += skipped + len(due)
        if length > MAX_TRAINING_FRAMES:
            raise DactyloError(f"A take may last {MAX_TRAINING_FRAMES // FPS} seconds at most.")
        parts += [no_hands(skipped), due]
    return np.concatenate(parts)
