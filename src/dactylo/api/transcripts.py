"""`write_transcripts`: save transcripts in the format that a file's suffix names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, islice, takewhile
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger, pluralize, require_extra
from dactylo.files import keeping_backup, portable_name, refuse_replacing_inputs, write_atomically
from dactylo.spelling.data.dataset import INDEX_FILE, clip_files
from dactylo.spelling.outputs import to_csv, to_eaf, to_srt, to_vtt
from dactylo.spelling.results import Transcript

SUFFIXES = (".srt", ".vtt", ".csv", ".eaf", ".mp4")
_NAME = "{name}"


def write_transcripts(
    transcripts: Transcript | Iterable[Transcript],
    output: str | Path,
    *,
    inputs: Iterable[str | Path] = (),
    hand_model: str | Path | None = None,
) -> list[Path]:
    """Save transcripts as SRT, WebVTT, CSV, ELAN's `.eaf` or an MP4, and return the files.

    Only CSV holds several clips. For the others, `{name}` in `output` stands for each one's name.
    A file that is replaced by another content is kept as `NAME.bak`.

    An MP4 shows the hands and the text, on a copy of the video with its sound, or for landmarks on
    a plain backdrop. A video whose transcript did not keep its hands is tracked with `hand_model`.

    `inputs` are the files or folders that the transcripts come from. With them, a mistake is
    refused before the first is read, and files of one name get their folders' names too.
    """
    output, given = Path(output), [Path(each) for each in inputs]
    files = _files_of(given)
    names = _distinct_names(files)
    _check_output(output, files, names, [*given, *(each / INDEX_FILE for each in given)])
    clips = [transcripts] if isinstance(transcripts, Transcript) else transcripts
    written: dict[str, Path] = {}
    for path, group in _by_file(clips, output, names):
        sources = [Path(each.source) for each in group if each.source]
        _check_target(path)
        refuse_replacing_inputs(path, sources)
        # Macs and Windows take names that differ in case for the same.
        if written.setdefault(str(path).casefold(), path) is not path:
            raise DactyloError(
                f"Two clips have one name, and would both be written to {path}. Rename one, or "
                f"write one CSV file without {_NAME}."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with keeping_backup(path):
            _write(group, path, Path(hand_model) if hand_model else None)
    paths = list(written.values())
    if paths:
        logger.info(f"Wrote {paths[0] if len(paths) == 1 else pluralize(len(paths), 'file')}.")
    return paths


def _files_of(inputs: Sequence[Path]) -> list[Path]:
    files = []
    for each in inputs:
        with suppress(DactyloError, OSError):  # reading it will say so, after the others
            files += clip_files(each)
    return files


def _distinct_names(files: Sequence[Path]) -> dict[Path, str]:
    """Name each file by its stem or, where stems recur, by as much of its path as differs."""
    by_stem = defaultdict(list)
    for file in dict.fromkeys(files):
        by_stem[file.stem.casefold()].append(file)
    names = {}
    for alike in by_stem.values():
        folders = [file.absolute().parent.parts for file in alike]
        counts = Counter(folders)
        shared = len(
            list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False)))
        )
        for file, folder in zip(alike, folders, strict=True):
            suffix = [file.suffix[1:]] if counts[folder] > 1 else []
            names[file] = "-".join([*folder[shared:], file.stem, *suffix])
    return names


def _check_output(
    output: Path, files: Sequence[Path], names: Mapping[Path, str], also_read: Sequence[Path]
) -> None:
    suffix, has_name = output.suffix.lower(), _NAME in str(output)
    if suffix not in SUFFIXES:
        raise DactyloError(f"Cannot write {output}. End its name in one of: {' '.join(SUFFIXES)}")
    if suffix == ".mp4":
        require_extra("video", "Writing an MP4")
    if not has_name and not output.parent.is_dir():
        raise DactyloError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if not has_name and suffix != ".csv" and len(files) > 1:
        raise _needs_name(output)
    targets = {_filled(output, name) for name in names.values()}
    for target in targets:
        _check_target(target)
    refuse_replacing_inputs(targets, [*files, *also_read])


def _check_target(path: Path) -> None:
    if path.is_dir():
        raise DactyloError(f"Cannot write {path}: it is a folder.")


def _by_file(
    clips: Iterable[Transcript], output: Path, names: Mapping[Path, str]
) -> Iterator[tuple[Path, list[Transcript]]]:
    """Yield each file to write with its clips, as soon as they have been read."""
    if _NAME not in str(output):
        is_table = output.suffix.lower() == ".csv"
        group = list(islice(clips, None if is_table else 2))
        if len(group) > 1 and not is_table:
            raise _needs_name(output)
        if group:
            yield output, group
        return
    for source, of_source in groupby(clips, lambda clip: Path(clip.source or "clip")):
        stem, group = names.get(source, source.stem), list(of_source)
        for number, clip in enumerate(group, 1):
            name = f"{stem}-{number if clip.id is None else clip.id}" if group[1:] else stem
            yield _filled(output, name), [clip]


def _filled(output: Path, name: str) -> Path:
    # A clip's id is any text, and must not lead into another folder.
    return Path(str(output).replace(_NAME, portable_name(name)))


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
            from dactylo.spelling.video.drawing import write_video

            write_video(clips[0], path, hand_model)
