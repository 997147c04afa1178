"""Writing files without loss: atomically, never over an input, and with a backup on request.

A killed process leaves the old file or the new one, never half of one.
"""

import filecmp
import io
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from dactylo.errors import DactyloError, logger

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}
_TABLE_NAME = re.compile(r"(?i)[^\0]+\.([ct]sv|jsonl?|parquet|arrow|feather|xlsx)(\.gz|\.bz2)?")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` in one step, if the block succeeds.

    It has the permissions of the file that it replaces, from before its first byte.
    """
    with _partial_path(path) as partial:
        with partial.open("wb") as file:
            _copy_permissions(path, partial)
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
        _copy_permissions(path, partial)
        partial.replace(path)


def _copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode, group and owner of `old`, as far as this user and this disk allow."""
    if sys.platform == "win32" or not old.is_file():  # on Windows they come from the folder
        return
    status = old.stat()
    with suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode))
    with suppress(OSError):
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)  # only root may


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


@contextmanager
def keeping_backup(path: Path) -> Iterator[None]:
    """Keep the file at `path` as `NAME.bak`, and say so, if the block replaces its content.

    The block must write atomically. An earlier backup stays, and the next is `NAME.2.bak`.
    """
    if not (path.is_file() and path.stat().st_size):
        yield
        return
    suffixes = (f".{number}.bak" if number > 1 else ".bak" for number in count(1))
    names = (path.with_name(path.name + suffix) for suffix in suffixes)
    backup = next(name for name in names if not os.path.lexists(name))
    try:
        backup.hardlink_to(path)
    except OSError:  # FAT and some network disks have no links
        with atomic_path(backup) as partial:
            shutil.copyfile(path, partial)
        _copy_permissions(path, backup)
    try:
        yield
    finally:
        if path.is_file() and (path.samefile(backup) or filecmp.cmp(path, backup, shallow=False)):
            backup.unlink()
        else:
            logger.warning(f"Kept the old {path} as {backup}.")


def remove_partials(folder: Path) -> None:
    """Remove the temporary files that a killed process left in `folder`."""
    for leftover in folder.glob(".*.partial"):
        _remove(leftover)


def is_hidden(path: Path) -> bool:
    """Return whether a file or folder is hidden, or was made by Windows or macOS."""
    return path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES


def portable_name(name: str) -> str:
    """Make a text fit to name a file on any system, and to be listed in a table.

    What is not printable includes the bytes of a name that are not UTF-8.
    """
    return "".join("_" if char in '/\\:*?"<>|' or not char.isprintable() else char for char in name)


def is_within(path: Path, other: Path) -> bool:
    """Return whether `path` is the existing `other`, or inside it.

    It compares files and not names, because macOS accepts many spellings of one name.
    """
    ancestors = (path.resolve(), *path.resolve().parents) if other.exists() else ()
    return any(each.exists() and each.samefile(other) for each in ancestors)


def named_paths(source: object) -> list[Path]:
    """Return the paths that an argument names, or none if it is something else, such as texts.

    It may be a path, a pattern with `*`, or a list of them. Strings in a list are paths only if all
    end as tables' names do, and one is a file.
    """
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if "*" not in name or os.path.lexists(name):
            return [Path(name)]
        pattern = os.path.expanduser(name).replace("[", "[[]")  # noqa: PTH111
        return sorted(map(Path, glob(pattern, recursive=True))) or [Path(name)]  # noqa: PTH207
    if not isinstance(source, list | tuple) or not all(map(_may_be_path, source)):
        return []
    paths = [path for each in source for path in named_paths(each)]
    is_plain = any(isinstance(each, os.PathLike) for each in source) or any(map(file_id, paths))
    return paths if is_plain else []


def _may_be_path(item: object) -> bool:
    return (
        bool(_TABLE_NAME.fullmatch(item))
        if isinstance(item, str)
        else isinstance(item, os.PathLike)
    )


def refuse_replacing_inputs(output: Path | Iterable[Path], inputs: Iterable[object]) -> None:
    """Raise an error if a file that a command writes is one that it reads, under any name.

    An input is as for `named_paths`, or an open file. Anything else is ignored, so a caller
    may pass an argument that can also be None or a table in memory.
    """
    outputs = {file_id(path): path for path in ([output] if isinstance(output, Path) else output)}
    outputs.pop(None, None)
    for each in chain.from_iterable(named_paths(x) or (x,) for x in inputs) if outputs else ():
        if path := outputs.get(file_id(each)):
            name = each if isinstance(each, str | os.PathLike) else "that is being read"
            raise DactyloError(
                f"Writing {path} would replace the input {name}. Write somewhere else."
            )


def file_id(source: object) -> tuple[int, int] | None:
    """Return what identifies the regular file behind a path or an open file, or else None."""
    try:
        if isinstance(source, str | os.PathLike):
            status = Path(source).stat()
        elif isinstance(source, io.IOBase):
            status = os.fstat(source.fileno())
        else:
            return None
    except (OSError, ValueError):  # it is missing, closed, or only in memory
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def has_files(folder: Path) -> bool:
    """Return whether a folder exists and holds anything but hidden files."""
    return folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir())
