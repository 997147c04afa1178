"""Saves recorded takes to a data set folder, which is valid after every one."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dactylo.errors import DactyloError, arg
from dactylo.files import write_atomically
from dactylo.spelling.alphabet import normalize_phrase
from dactylo.spelling.data.dataset import INDEX_FILE
from dactylo.spelling.data.files import resample_take, write_landmarks
from dactylo.spelling.data.landmarks import FPS, Floats, detected
from dactylo.tables.cells import escape_formula
from dactylo.tables.open import read_table

_COLUMNS = ("path", "sequence_id", "participant_id", "phrase", "fps", "origin", "key")
_PHRASE = re.compile(r"[a-z0-9 ]{1,100}")
_MIN_FRAMES_PER_LETTER = FPS // 6
"""Only frames with a hand count. Nobody spells faster than this."""


@dataclass(frozen=True)
class SavedTake:
    id: int
    phrase: str
    key: str
    """As it was given, or else the file's name. A number is used again, and a key never is."""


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

    def takes(self) -> list[SavedTake]:
        """List the takes that `remove` can delete, the oldest first."""
        with self._lock:
            return _saved_takes(self._read_rows())

    def add(self, phrase: str, frames: Iterable[tuple[Floats, float]], key: str = "") -> int:
        """Save a take, given as each frame's hands and time, and return its `sequence_id`.

        A take is saved once for each `key`, so a client that got no reply can send it again.
        """
        if not _PHRASE.fullmatch(phrase := normalize_phrase(phrase)):
            raise DactyloError("A phrase has 1 to 100 letters from a to z, digits and spaces.")
        clip = resample_take(frames)
        if detected(clip).any(axis=1).sum() < _MIN_FRAMES_PER_LETTER * len(phrase):
            raise DactyloError("No hand was in view for long enough. Record it again.")
        with self._lock:
            rows = self._read_rows()
            if saved := next((each for each in _saved_takes(rows) if each.key == key), None):
                return saved.id
            used_ids = (int(row["sequence_id"]) for row in rows if row["sequence_id"].isdecimal())
            number = max(used_ids, default=0) + 1
            while (path := self.folder / _take_path(number)).exists():
                number += 1
            path.parent.mkdir(parents=True, exist_ok=True)
            # The landmarks come first, so the table never names a file that is not there.
            write_landmarks(path, {number: clip})
            values = (_take_path(number), number, "me", phrase, FPS, "recorded", key)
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
        table.writerows({name: escape_formula(row[name]) for name in row} for row in rows)
        write_atomically(self.folder / INDEX_FILE, text.getvalue())


def _saved_takes(rows: list[dict[str, str]]) -> list[SavedTake]:
    return [
        SavedTake(int(match[1]), normalize_phrase(row["phrase"]), row["key"] or row["path"])
        for row in rows
        if (match := re.fullmatch(r"takes/([1-9][0-9]{0,17})\.parquet", row["path"]))
    ]


def _take_path(number: int) -> str:
    return f"takes/{number}.parquet"
