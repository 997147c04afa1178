"""Atomic writes: a killed process leaves the old file or the new one, never half of one."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dactylo.errors import DactyloError


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` in one step, if the block succeeds."""
    with _partial_path(path) as partial:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Like `atomic_file`, for a library that opens the file itself and may add others beside it."""
    with _partial_path(path) as folder:
        folder.mkdir(parents=True)
        partial = folder / path.name
        partial.touch()
        default_mode = partial.stat().st_mode
        yield partial
        partial.chmod(default_mode)  # safetensors makes its files private
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def _partial_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and remove it afterwards. Its errors name `path`."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
    except OSError as error:
        partial_names = {None, str(partial), str(partial / path.name)}  # a full disk names no file
        if error.filename in partial_names and error.errno:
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
    contents: Mapping[Path, bytes | str | Path], before_replace: Callable[[], object] | None = None
) -> None:
    """Write or copy files that belong together, making their folders. If one fails, none appears.

    Once all are on the disk, `before_replace` is called, and they are renamed in the order given.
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
        if before_replace:
            before_replace()


def remove_partials(folder: Path) -> None:
    """Remove the temporary files that a killed process left in `folder`."""
    for leftover in folder.glob(".*.partial"):
        _remove(leftover)


def is_within(path: Path, other: Path) -> bool:
    """Return whether `path` is the existing `other`, or inside it.

    It compares files and not names, because macOS accepts many spellings of one name.
    """
    ancestors = (path.resolve(), *path.resolve().parents) if other.exists() else ()
    return any(each.exists() and each.samefile(other) for each in ancestors)


def refuse_replacing_inputs(output: Path, inputs: Iterable[Path]) -> None:
    """Raise an error if `output` is one of the files that a command reads."""
    for each in inputs:
        if output.is_file() and each.is_file() and output.samefile(each):
            raise DactyloError(f"Writing {output} would replace an input. Choose another name.")


def has_files(folder: Path) -> bool:
    """Return whether a folder exists and holds anything but hidden files."""
    return folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir())
