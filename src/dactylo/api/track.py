"""`track`: turn videos into a landmark data set, and photos of letters into handshapes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from dactylo.errors import DactyloError, arg, logger, overwrite_advice, pluralize
from dactylo.files import (
    atomic_file,
    has_files,
    keeping_backup,
    portable_name,
    refuse_replacing_inputs,
    write_atomically,
)
from dactylo.kinds import Kind, kind_of
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.dataset import (
    INDEX_FILE,
    Entry,
    is_dataset,
    read_entries,
    write_alphabet,
)
from dactylo.spelling.data.files import has_landmarks, write_landmarks
from dactylo.spelling.data.folders import letter_of, list_files
from dactylo.spelling.data.hand_slots import order_left_right
from dactylo.spelling.data.landmarks import FPS, detected, no_hands
from dactylo.spelling.input_checks import low_rate_note
from dactylo.spelling.orientation import Orientation, may_be_asl
from dactylo.spelling.synth.harvest import collect_handshapes
from dactylo.spelling.video.photos import is_photo
from dactylo.spelling.video.tracking import Footage, Tracking
from dactylo.tables.write import delimited_lines
from dactylo.training.run import locked_folder


class _Input(NamedTuple):
    path: Path
    name: str
    """Its path below the folder that was given, which shows nothing of the user's disk."""
    entry: Entry | None = None
    """Its row, if it is in a data set."""


def track(
    inputs: str | Path | Iterable[str | Path],
    *,
    out: str | Path,
    hand_model: str | Path | None = None,
    overwrite: bool = False,
    on_error: Callable[[Exception], object] | None = None,
) -> Path:
    """Find the hands in videos or photos, and save only their landmarks at `out`.

    `inputs` are files, plain folders or data sets. Videos become a data set folder, which keeps a
    data set's columns. If `out` ends in `.parquet`, it is a handshapes file, made from photos and
    short videos whose folders name their letters.

    `hand_model` is a MediaPipe `.task` file. `overwrite` allows an `out` that exists. With
    `on_error`, a video of a data set that cannot be read is left out, and its error is passed on.
    """
    out, model = Path(out), Path(hand_model) if hand_model else None
    given = [Path(each) for each in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    found = [each for path in given for each in _expand(path)]
    files = [each.path for each in found]
    if not files:
        raise DactyloError("Name a video, a photo or a folder to track.")
    if landmarks := next(filter(has_landmarks, files), None):
        raise DactyloError(f"{landmarks} already holds landmarks. Give videos or photos.")
    tables = [path / INDEX_FILE if path.is_dir() else path for path in given]
    refuse_replacing_inputs([out, out / INDEX_FILE], [*tables, *files, model])
    if kind_of(out, b"") is Kind.PARQUET:
        _write_handshapes(files, out, model, overwrite)
    else:
        with locked_folder(out):
            _check_free(out, overwrite)
            _write_dataset(found, out, model, on_error)
    return out


def _check_free(out: Path, overwrite: bool) -> None:
    if (out.is_file() or has_files(out)) and not overwrite:
        raise DactyloError(f"{out} already exists. {overwrite_advice()}")


def _expand(path: Path) -> list[_Input]:
    if not path.exists():
        raise DactyloError(f"{path} does not exist.")
    if is_dataset(path):
        return [_Input(e.path, e.path.name, e) for e in read_entries(path)]
    if path.is_dir():
        return [_Input(file, file.relative_to(path).as_posix()) for file in list_files(path)]
    return [_Input(path, path.name)]


def _write_handshapes(
    files: Sequence[Path], out: Path, hand_model: Path | None, overwrite: bool
) -> None:
    _check_free(out, overwrite)
    if out.is_dir():
        raise DactyloError(f"{out} is a folder. Choose another {arg('out')}.")
    if not any(is_photo(file) or (letter_of(file) or "").isalpha() for file in files):
        raise DactyloError(
            f"Videos are tracked into a data set, which is a folder. Use "
            f"{arg('out', str(out.with_suffix('')))}."
        )
    table = collect_handshapes(files, hand_model)
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(out) as file:
        pq.write_table(table, file)
        _check_free(out, overwrite)  # another run may have written it meanwhile
    takes, letters = (len(table[name].unique()) for name in ("take", "label"))
    logger.info(
        f"Wrote {pluralize(takes, 'handshape')} of {pluralize(letters, 'letter')} to {out}."
    )


def _write_dataset(
    videos: Sequence[_Input],
    out: Path,
    hand_model: Path | None,
    on_error: Callable[[Exception], object] | None,
) -> None:
    if photo := next((each.path for each in videos if is_photo(each.path)), None):
        raise DactyloError(
            f"{photo} is a photo. Photos are tracked apart from videos of words, into a "
            f"handshapes file, as with {arg('out', f'{out}.parquet')}."
        )
    is_asl = may_be_asl(each.entry.phrase for each in videos if each.entry)
    rows: list[dict[str, object]] = []
    taken: set[str] = set()
    files = (Footage(each.path, each.entry.fps if each.entry else FPS) for each in videos)
    with Tracking(files, hand_model) as tracking:
        for video in videos:
            try:
                path = _free_path(video, taken)
                rows.append(_write_clip(video, len(rows) + 1, out, path, tracking, is_asl))
            except (DactyloError, OSError) as error:
                if not on_error:
                    raise
                on_error(error)
    if not rows:
        return
    phrases = "".join(str(row["phrase"]) for row in rows)
    write_alphabet(out, phrases)
    # The index is written last, so that a folder that has one is complete.
    with keeping_backup(out / INDEX_FILE):  # the user may have typed phrases into it
        names = dict.fromkeys(name for row in rows for name in row if name)
        columns = [[name, *(row.get(name) for row in rows)] for name in names]
        write_atomically(out / INDEX_FILE, bytes(delimited_lines(list(columns), ",")))
    advice = f" To train or evaluate on them, fill in the phrases in {out / INDEX_FILE}."
    logger.info(f"Wrote {pluralize(len(rows), 'clip')} to {out}.{'' if phrases else advice}")
    if (older := len(list(out.glob("landmarks/*.parquet"))) - len(rows)) > 0:
        logger.warning(f"{out} still has {pluralize(older, 'landmark file')} of an earlier run.")


def _free_path(video: _Input, taken: set[str]) -> str:
    """Name a video's landmark file after it, with a number if another has that name."""
    stem = portable_name(video.path.stem)
    names = (f"landmarks/{stem}{f'-{n}' if n > 1 else ''}.parquet" for n in count(1))
    path = next(name for name in names if name.casefold() not in taken)
    taken.add(path.casefold())
    return path


def _write_clip(
    video: _Input, number: int, out: Path, path: str, tracking: Tracking, is_asl: bool
) -> dict[str, object]:
    """Write the next tracked video into the file `path` of the data set, and return its row."""
    with tracking.next() as tracked:
        frames = np.concatenate([no_hands(tracked.first_frame), *tracked.frames()])
    note = low_rate_note(tracked.fps) if detected(frames).any() else "no hand was found"
    if note:
        logger.warning(f"{video.path}: {note}.")
    orientation, size = Orientation(is_asl), (tracked.width, tracked.height)
    frames = orientation.upright(Clip(frames), tracked.aspect).frames
    width, height = size[::-1] if orientation.quarters % 2 else size
    entry, aspect = video.entry, width / height
    number = entry.id if entry and isinstance(entry.id, int) else number
    (out / path).parent.mkdir(parents=True, exist_ok=True)
    # As MediaPipe gives them: the left hand first, and y in picture heights.
    write_landmarks(out / path, {number: order_left_right(frames) * [1, aspect, 1]}, aspect)
    row: dict[str, object] = {
        "path": path,
        "sequence_id": number,
        "participant_id": entry.signer if entry else None,
        "phrase": entry.phrase if entry else "",
        "fps": FPS,
        "width": width,
        "height": height,
        "source": video.name,
    }
    others = entry.row.cells if entry else {}
    return row | {name: cell for name, cell in others.items() if name not in row}
