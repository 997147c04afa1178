"""`write_transcripts`: save transcripts in the format that a file's suffix names."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger, pluralize, require_extra
from dactylo.files import keeping_backup, refuse_replacing_inputs, write_atomically
from dactylo.spelling.data.landmark_files import has_landmarks
from dactylo.spelling.outputs.elan import to_eaf
from dactylo.spelling.outputs.subtitles import to_srt, to_vtt
from dactylo.spelling.outputs.table import to_csv
from dactylo.spelling.results import Transcript

SUFFIXES = (".srt", ".vtt", ".csv", ".eaf", ".mp4")
_NAME = "{name}"


def write_transcripts(
    transcripts: Transcript | Iterable[Transcript],
    output: str | Path,
    *,
    hand_model: str | Path | None = None,
) -> list[Path]:
    """Save transcripts as SRT, WebVTT, CSV, ELAN's `.eaf` or an MP4, and return the files.

    Only CSV holds several clips. For the others, `{name}` in `output` stands for each one's name.
    An MP4 is a copy of the video with the hand and the text drawn on it, for which `hand_model`
    tracks it again. A file that is replaced by another content is kept as `NAME.bak`.
    """
    output, written = Path(output), dict[str, Path]()
    check_output(output, [])
    clips = [transcripts] if isinstance(transcripts, Transcript) else transcripts
    for path, group in _by_file(clips, output):
        sources = [Path(each.source) for each in group if each.source]
        _check_target(path, sources or [None], written)
        refuse_replacing_inputs(path, sources)
        path.parent.mkdir(parents=True, exist_ok=True)
        with keeping_backup(path):
            _write(group, path, Path(hand_model) if hand_model else None)
    files = list(written.values())
    if files:
        logger.info(f"Wrote {files[0] if len(files) == 1 else pluralize(len(files), 'file')}.")
    return files


def check_output(output: Path, files: Sequence[Path], other_inputs: Iterable[object] = ()) -> None:
    """Refuse an `output` that cannot hold the clips of these files, before any is read."""
    suffix, has_name = output.suffix.lower(), _NAME in str(output)
    if suffix not in SUFFIXES:
        raise DactyloError(f"Cannot write {output}. End its name in one of: {' '.join(SUFFIXES)}")
    if not has_name and not output.parent.is_dir():
        raise DactyloError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if not has_name and suffix != ".csv" and len(files) > 1:
        raise _needs_name(output)
    targets: dict[str, Path] = {}
    for file in files if has_name else files[:1]:
        _check_target(_filled(output, file.stem), [file], targets)
    refuse_replacing_inputs(targets.values(), [*files, *other_inputs])


def _check_target(path: Path, sources: Sequence[Path | None], taken: dict[str, Path]) -> None:
    """Check that `path` can be written from `sources`, and add it to those that are `taken`."""
    source = sources[0]
    if path.is_dir():
        raise DactyloError(f"Cannot write {path}: it is a folder.")
    if path.suffix.lower() == ".mp4" and (source is None or has_landmarks(source)):
        raise DactyloError(
            f"An MP4 is drawn on a video or a photo, and {source or 'an array'} has only "
            "landmarks. Write another format."
        )
    # Macs and Windows take names that differ in case for the same.
    if (key := str(path).casefold()) in taken:
        raise DactyloError(
            f"{source} has the same name as another input, so both would be written to {path}. "
            f"Rename one, or write one CSV file without {_NAME}."
        )
    taken[key] = path


def _by_file(clips: Iterable[Transcript], output: Path) -> Iterator[tuple[Path, list[Transcript]]]:
    """Yield each file to write with its clips, as soon as they have been read."""
    if _NAME not in str(output):
        is_table = output.suffix.lower() == ".csv"
        group = list(islice(clips, None if is_table else 2))
        if len(group) > 1 and not is_table:
            raise _needs_name(output)
        yield from [(output, group)] if group else []
        return
    for source, of_source in groupby(clips, lambda clip: clip.source):
        stem, first_two = Path(source or "clip").stem, list(islice(of_source, 2))
        for number, clip in enumerate(chain(first_two, of_source), 1):
            name = f"{stem}-{number if clip.id is None else clip.id}" if first_two[1:] else stem
            yield _filled(output, name), [clip]


def _filled(output: Path, name: str) -> Path:
    # A clip's id is any text, and must not lead into another folder.
    safe = "".join("_" if char in '/\\:*?"<>|' or not char.isprintable() else char for char in name)
    return Path(str(output).replace(_NAME, safe))


def _needs_name(output: Path) -> DactyloError:
    each = output.with_name(_NAME + output.suffix)
    return DactyloError(
        f"{output} holds one clip, and there are several. Write a file for each with "
        f"{arg('output', str(each))}, or all to one .csv file."
    )


def _write(clips: Sequence[Transcript], path: Path, hand_model: Path | None) -> None:
    match path.suffix.lower():
        case ".csv":
            write_atomically(path, to_csv(clips))
        case ".srt":
            write_atomically(path, to_srt(clips[0]))
        case ".vtt":
            write_atomically(path, to_vtt(clips[0]))
        case ".eaf":
            write_atomically(path, to_eaf(clips[0], path.parent))
        case _:
            require_extra("video", "Writing an MP4")
            from dactylo.spelling.outputs.video import write_video

            write_video(clips[0], path, hand_model)
