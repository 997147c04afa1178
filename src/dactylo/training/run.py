"""A run and its folder: its identity, its stored state, whether it may resume, and its lock.

Nothing here needs torch, so a mistake is reported before that is imported.
"""

import errno
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open

from dactylo.errors import DactyloError, arg, logger, overwrite_advice
from dactylo.migrations import upgrade_run
from dactylo.modeldir import FORMAT, Manifest, ModelFolder
from dactylo.progress import is_secondary_process
from dactylo.training.config import (
    TrainingArguments,
    TrainingConfig,
    TrainingOptions,
    check_device_name,
    differing_option,
)
from dactylo.training.results import Epoch, read_history
from dactylo.training.tracking import Tracker

_OTHER_DATA = "other data or another starting point"


class Identity(BaseModel, frozen=True):
    """What must be the same, besides the settings, for a run to resume. It is stored as it is."""

    data: str
    """A hash of the data and its split."""
    start: str = ""
    """A name or a hash of the model before its training."""
    plan: dict[str, Any] = {}
    """What the task decided. A resumed run reads this, and does not decide again."""
    is_derived: bool = Field(False, exclude=True)
    """Whether the data was tracked, composed or interpreted, and not read word for word."""


class TrainerState(BaseModel):
    """How far a run has come. Checkpoints store these fields by name."""

    format: int = FORMAT
    settings: TrainingConfig
    identity: Identity
    steps: int = 0
    seconds: float = 0.0
    """The time budget used so far, including `opening`."""
    opening: float = 0.0
    """The seconds spent before the first step."""
    closing: float = 0.0
    """The seconds reserved for the work after the last step."""
    lr: float = 0.0
    epoch_steps: int = 0
    epoch_loss: float = 0.0
    """The sum of the losses of the current epoch's steps."""
    epoch_rates: list[tuple[int, float]] = []
    next_rate: float = 0.0
    """The progress, from 0 to 1, at which the learning rate is next added to `epoch_rates`."""
    history: list[Epoch] = []
    best_epoch: int = 0
    finished: bool = False
    task: Any = None
    """As `Task.state`."""


@dataclass(frozen=True)
class Run:
    """One call that trains a model: its checked arguments, and the folder that it writes."""

    folder: ModelFolder
    options: TrainingOptions
    device: str
    resume: bool
    tracker: Tracker = field(default_factory=Tracker)
    started: float = field(default_factory=time.monotonic)
    """When the time budget began."""

    @classmethod
    def open(
        cls,
        out: str | Path,
        batch_size: int,
        arguments: TrainingArguments,
        inputs: Iterable[object],
        fold: str | None = None,
    ) -> Self:
        """Check the arguments and the folder `out`, where none of `inputs` may be written over.

        With both `resume` and `overwrite`, an unfinished run is resumed, and a finished model is
        replaced.
        """
        options = TrainingOptions.checked(batch_size=batch_size, fold=fold, **arguments)
        device, folder = check_device_name(arguments["device"]), ModelFolder(Path(out))
        resume, overwrite = arguments["resume"], arguments["overwrite"]
        folder.check_apart_from([*inputs, arguments["valid"]])
        folder.check_free(resume=resume, overwrite=overwrite)
        resume = resume and (folder.checkpoint.is_file() or not overwrite)
        return cls(folder, options, device, resume, Tracker(arguments["log_with"], folder.path))

    @property
    def seconds(self) -> float:
        """The part of the time budget that has been used."""
        return time.monotonic() - self.started

    def stored_identity(self) -> dict[str, Any]:
        """Return what is known of the `Identity` of the run that this one resumes, if any."""
        return (
            dict(upgrade_run(_stored_run(self.folder)).get("identity", {})) if self.resume else {}
        )

    def stored_plan(self) -> dict[str, Any]:
        return dict(self.stored_identity().get("plan", {}))


def check_same_run(
    folder: ModelFolder, settings: TrainingConfig, identity: Identity
) -> dict[str, Any]:
    """Raise an error if a folder holds another run. Return what it stores of this one."""
    if not (folder.checkpoint.is_file() or folder.manifest.is_file()):
        return {}
    current = identity.model_dump(mode="json")
    stored = upgrade_run(_stored_run(folder), current, identity.is_derived)
    difference = differing_option(stored.get("settings", stored), settings)
    is_whole = folder.checkpoint.is_file() or read_history(folder)
    if difference or stored.get("identity") != current or not is_whole:
        raise different_run_error(folder, difference)
    return stored


def different_run_error(folder: ModelFolder, difference: str | None = None) -> DactyloError:
    difference = difference or _OTHER_DATA
    if not folder.checkpoint.is_file():
        return DactyloError(
            f"{folder.path} holds a finished model, which had {difference}. {overwrite_advice()}"
        )
    return DactyloError(
        f"The run in {folder.path} had {difference}. "
        f"Repeat the first command with {arg('resume', True)}, "
        f"or start again with {arg('overwrite', True)}."
    )


@contextmanager
def reading_checkpoint(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged checkpoint into one message."""
    try:
        yield
    except (SafetensorError, ValueError, TypeError, KeyError) as error:
        raise DactyloError(
            f"{path} is damaged. Start again with {arg('overwrite', True)}."
        ) from error


def _stored_run(folder: ModelFolder) -> dict[str, Any]:
    """Read a checkpoint's `TrainerState`, or else a finished model's `training`, as JSON."""
    if not (path := folder.checkpoint).is_file():
        return folder.read(Manifest).training if folder.manifest.is_file() else {}
    with reading_checkpoint(path), safe_open(path, "numpy") as file:
        state = dict(json.loads(file.metadata()["position"]))
        if state["format"] > FORMAT:
            raise DactyloError(f"{path} was written by a newer dactylo. Upgrade to resume it.")
    return state


P = ParamSpec("P")
T = TypeVar("T")
_LOCK_FILE = ".dactylo.lock"
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}
"""How a file system without locks answers, as some network disks do."""


def locks_out_folder(function: Callable[P, T]) -> Callable[P, T]:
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
    if folder.parts[:1] == ("hf:",):
        raise DactyloError(
            f"{arg('out')} must be a local folder. Then publish that: hf upload OWNER/NAME FOLDER"
        )
    if folder.exists() and not folder.is_dir():
        raise DactyloError(f"{folder} is a file. Name a folder for {arg('out')}.")
    with ExitStack() as stack:
        if not is_secondary_process():  # the other processes of a run write nothing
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
