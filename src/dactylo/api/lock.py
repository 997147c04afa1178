"""The lock that keeps two runs from writing to one folder."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import ParamSpec, TypeVar

from dactylo.errors import DactyloError, arg, logger
from dactylo.training.launcher import launcher_rank

P = ParamSpec("P")
T = TypeVar("T")

_LOCK_FILE = ".dactylo.lock"
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}
"""How a file system without locks answers, as some network disks do."""


def locks_out(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function hold the lock on the folder that its argument `out` names."""

    @wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> T:
        with locked_folder(Path(signature(function).bind(*args, **kwargs).arguments["out"])):
            return function(*args, **kwargs)

    return locked


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Lock a folder until the block ends, or raise an error if another run has locked it.

    The system holds the lock, so it ends with the process. A folder that had to be made for it is
    removed again if nothing was written there.
    """
    if folder.exists() and not folder.is_dir():
        raise DactyloError(f"{folder} is a file. Name a folder for {arg('out')}.")
    with ExitStack() as stack:
        if launcher_rank() == 0:  # the other processes of a run write nothing
            missing = [each for each in (folder, *folder.parents) if not each.exists()]
            stack.callback(_remove_empty, missing)
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_lock(folder / _LOCK_FILE))
        yield


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import, and not needed to use a model

    # The fallback is a marker file, which a killed run would leave in force.
    lock = FileLock(path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise DactyloError(
            f"Another run is writing to {path.parent}. "
            f"Wait until it ends, or choose another {arg('out')}."
        ) from error
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        logger.warning(f"The disk of {path.parent} has no locks. Start no second run there.")
    try:
        yield
    finally:
        # After the release, the file could be the next run's. Windows refuses to delete it while
        # it is open, and there the release deletes it.
        with suppress(OSError):
            path.unlink()
        lock.release()


def _remove_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
