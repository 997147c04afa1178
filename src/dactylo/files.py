"""Writing files so that a killed process leaves the old one or the new one, never half."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` in one step if all goes well."""
    with _partial_of(path) as partial:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """As `replacing`, for a library that opens the file itself, and may put others beside it."""
    with _partial_of(path) as folder:
        folder.mkdir(parents=True)
        partial = folder / path.name
        partial.touch()
        usual = partial.stat().st_mode
        yield partial
        partial.chmod(usual)  # safetensors makes its files private
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def _partial_of(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, which is cleared afterwards. Its errors name `path`."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
    except OSError as error:
        own = {None, str(partial), str(partial / path.name)}  # a full disk names no file
        if error.filename in own and error.errno:
            error.filename = str(path)
        raise
    finally:
        _remove(partial)


def _remove(partial: Path) -> None:
    with suppress(OSError):  # it is gone, or has a name that the system refuses
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step. Text is written as UTF-8."""
    write_all_atomically({path: content})


def write_all_atomically(
    contents: Mapping[Path, bytes | str | Path], first: Callable[[], object] | None = None
) -> None:
    """Write or copy files that belong together, with their folders. If one fails, none appears.

    Once all are on the disk, `first` is called, and they take their places in the order given.
    """
    with ExitStack() as stack:
        for path, content in reversed(list(contents.items())):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(atomic_file(path))
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())  # some disks say only now that they are full
        if first:
            first()


def remove_partials(folder: Path) -> None:
    """What a killed process was writing."""
    for leftover in folder.glob(".*.partial"):
        _remove(leftover)


def is_within(path: Path, other: Path) -> bool:
    """Whether `path` is the existing `other`, or inside it. macOS has many spellings of a name."""
    places = (path.resolve(), *path.resolve().parents) if other.exists() else ()
    return any(place.exists() and place.samefile(other) for place in places)


def has_files(folder: Path) -> bool:
    """Whether a folder exists and holds anything but hidden files."""
    return folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir())
