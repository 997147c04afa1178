"""The settings that every training run takes, and what it gives back."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from dactylo.bootstrap import Interval
from dactylo.errors import DactyloError, notes
from dactylo.modeldir import ModelFolder

DEVICES = ("auto", "cpu", "cuda", "mps", "xla")


def device_name(device: str) -> str:
    """Check `--device`. It is not one of the settings, as a run may resume on another device."""
    name = str(device).lower()
    if name not in DEVICES and not re.fullmatch(r"cuda:(0|[1-9]\d?)", name):
        raise DactyloError(f"There is no --device '{device}'. Choose from: {', '.join(DEVICES)}.")
    return name


class Request(BaseModel):
    """The settings as a user gives them. A task fills in the length and the rate, if left out."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    epochs: int | None = Field(ge=1)
    minutes: float | None = Field(gt=0)
    batch_size: int = Field(ge=1)
    lr: float | None = Field(gt=0)
    valid_share: float = Field(ge=0, lt=1)
    limit: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**32)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """A request, or an error that names the flag."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            flag = str(first["loc"][0]).replace("_", "-")
            raise DactyloError(f"--{flag} is {first['input']}. {first['msg']}.") from error

    def settled(self, *, epochs: int, lr: float, minutes: float | None = None) -> "Settings":
        """The request with a task's defaults."""
        length = {} if self.epochs or self.minutes else {"epochs": epochs, "minutes": minutes}
        return Settings(**self.model_dump() | length | {"lr": self.lr or lr})


class Settings(Request):
    """How long and how fast to train. With both `epochs` and `minutes`, the first to end counts."""

    lr: float = Field(gt=0)


@dataclass(frozen=True)
class Epoch:
    """One line of `history.jsonl`. Epoch 0 is the model before any training."""

    epoch: int
    steps: int
    seconds: float
    lr: float
    train_loss: float
    validation: dict[str, float]
    training: dict[str, float] = field(default_factory=dict)
    """Any figures on a sample of the training data."""
    rates: tuple[tuple[int, float], ...] = ()
    """The step and its learning rate, for some of the epoch's steps."""


@dataclass(frozen=True)
class TrainingResult:
    """Where the model is, and how training went."""

    folder: Path
    history: tuple[Epoch, ...]
    best: Epoch
    """The epoch whose weights were kept: the last one, if there was no validation."""
    validation: dict[str, float]
    """The figures of the model as it was written."""
    intervals: dict[str, Interval] = field(default_factory=dict)
    """For the headline ones."""
    writes: bool = True
    """False in all but one of a launcher's processes. Those do not wait for the folder."""
    device: str = "cpu"
    """The kind of device that trained it, such as `cuda`."""

    def record(self, settings: Settings, data: Path, fingerprint: str) -> dict[str, Any]:
        """What a manifest keeps of the run."""
        kept = {"kept_epoch": self.best.epoch, "steps": self.best.steps}
        source = {"data": data.resolve().name, "fingerprint": digest(fingerprint)}
        return settings.model_dump() | source | kept


def digest(fingerprint: str) -> str:
    return hashlib.sha256(fingerprint.encode()).hexdigest()[:16]


def other_setting(stored: Mapping[str, Any], wanted: Request) -> str | None:
    """The first flag in which an earlier run differed, as it had it."""
    for name, value in wanted:
        if (had := stored.get(name)) != value:
            flag = f"--{name.replace('_', '-')}"
            return f"no {flag}" if had is None else f"{flag} {had}"
    return None


def history_lines(history: Iterable[Epoch]) -> str:
    return "".join(json.dumps(asdict(epoch)) + "\n" for epoch in history)


def read_history(folder: ModelFolder) -> list[Epoch]:
    """Empty where a folder has none, or a damaged one, as a model works without it."""
    lines = folder.history.read_bytes().splitlines() if folder.history.is_file() else []
    try:
        return list(map(TypeAdapter(Epoch).validate_json, lines))
    except ValidationError:
        notes.warning(f"{folder.history} is damaged, and was left out.")
        return []
