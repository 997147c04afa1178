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
    refuse_replacing_inputs,
    write_atomically,
)
from dactylo.spelling.data.dataset import INDEX_FILE, is_dataset, read_entries, write_alphabet
from dactylo.spelling.data.file_kinds import is_parquet, is_photo, list_files
from dactylo.spelling.data.landmark_files import has_landmarks
from dactylo.spelling.data.landmarks import FPS, detected, no_hands
from dactylo.spelling.data.letter_folders import letter_of
from dactylo.spelling.data.parquet import write_landmarks
from dactylo.spelling.doubts import low_rate_note
from dactylo.spelling.synth.collect import collect_handshapes
from dactylo.spelling.video.tracked_video import open_video
from dactylo.tables.strings import delimited_lines

_COLUMNS = ("path", "sequence_id", "participant_id", "phrase", "fps", "width", "height", "source")


class _Input(NamedTuple):
    path: Path
    name: str
    """Its path below the folder that was given, which shows nothing of the user's disk."""
    phrase: str = ""
    signer: str | None = None


def track(
    inputs: str | Path | Iterable[str | Path],
    *,
    out: str | Path,
    hand_model: str | Path | None = None,
    overwrite: bool = False,
    on_error: Callable[[Exception], object] | None = None,
) -> Path:
    """Find the hands in videos or photos, and save only their landmarks at `out`.

    `inputs` are files, plain folders or data sets. Videos become a data set folder, which keeps any
    phrases and signers. If `out` ends in `.parquet`, it is a handshapes file, made from photos and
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
    if (out.is_file() or has_files(out)) and not overwrite:
        raise DactyloError(f"{out} already exists. {overwrite_advice()}")
    if is_parquet(out):
        _write_handshapes(files, out, model)
    else:
        _write_dataset(found, out, model, on_error)
    return out


def _expand(path: Path) -> list[_Input]:
    if not path.exists():
        raise DactyloError(f"{path} does not exist.")
    if is_dataset(path):
        return [_Input(e.path, e.path.name, e.phrase, e.signer) for e in read_entries(path)]
    if path.is_dir():
        return [_Input(file, file.relative_to(path).as_posix()) for file in list_files(path)]
    return [_Input(path, path.name)]


def _write_handshapes(files: Sequence[Path], out: Path, hand_model: Path | None) -> None:
    if out.is_dir():
        raise DactyloError(f"{out} is a folder. Choose another {arg('out')}.")
    if not any(is_photo(file) or letter_of(file) for file in files):
        raise DactyloError(
            f"Videos are tracked into a data set, which is a folder. Use "
            f"{arg('out', str(out.with_suffix('')))}."
        )
    table = collect_handshapes(files, hand_model)
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(out) as file:
        pq.write_table(table, file)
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
    if out.is_file():
        raise DactyloError(f"{out} is a file. Name a folder for {arg('out')}.")
    rows: list[Sequence[object]] = []
    taken: set[str] = set()
    for video in videos:
        try:
            rows.append(
                _write_clip(video, len(rows) + 1, out, _free_path(video, taken), hand_model)
            )
        except (DactyloError, OSError) as error:
            if not on_error:
                raise
            on_error(error)
    if not rows:
        return
    write_alphabet(out, "".join(video.phrase for video in videos))
    # The index is written last, so that a folder that has one is complete.
    with keeping_backup(out / INDEX_FILE):  # the user may have typed phrases into it
        columns = [list(column) for column in zip(_COLUMNS, *rows, strict=True)]
        write_atomically(out / INDEX_FILE, bytes(delimited_lines(columns, ",")))
    advice = f" To train or evaluate on them, fill in the phrases in {out / INDEX_FILE}."
    has_phrases = any(video.phrase for video in videos)
    logger.info(f"Wrote {pluralize(len(rows), 'clip')} to {out}.{'' if has_phrases else advice}")


def _free_path(video: _Input, taken: set[str]) -> str:
    """Name a video's landmark file after it, with a number if another has that name."""
    stem = video.path.stem
    names = (f"landmarks/{stem}{f'-{n}' if n > 1 else ''}.parquet" for n in count(1))
    path = next(name for name in names if name.casefold() not in taken)
    taken.add(path.casefold())
    return path


def _write_clip(
    video: _Input, number: int, out: Path, path: str, hand_model: Path | None
) -> Sequence[object]:
    """Track a video into the file `path` of the data set, and return its row."""
    with open_video(video.path, hand_model) as tracked:
        frames = np.concatenate([no_hands(tracked.first_frame), *tracked.frames()])
    if note := low_rate_note(tracked.fps) if detected(frames).any() else "no hand was found":
        logger.warning(f"{video.path}: {note}.")
    frames[..., 1] *= tracked.width / tracked.height  # as MediaPipe gives y, in picture heights
    (out / path).parent.mkdir(parents=True, exist_ok=True)
    write_landmarks(out / path, {number: frames})
    return path, number, video.signer, video.phrase, FPS, tracked.width, tracked.height, video.name
