"""The settings that every training run takes, and what it gives back."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dactylo.errors import DactyloError

DEFAULT_BATCH_SIZE = 32
"""For text. Each fingerspelling preset has its own."""
DEFAULT_VALID_SHARE = 0.1
DEFAULT_SEED = 0
DEFAULT_DEVICE = "auto"

DEVICES = ("auto", "cpu", "cuda", "mps", "xla")


def check_device_name(device: str) -> str:
    """Check `--device`. It is not one of the settings, as a run may resume on another device."""
    name = str(device).lower()
    if name not in DEVICES and not re.fullmatch(r"cuda:(0|[1-9]\d?)", name):
        raise DactyloError(f"There is no --device '{device}'. Choose from: {', '.join(DEVICES)}.")
    return name


class TrainingOptions(BaseModel):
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

    def with_defaults(
        self, *, epochs: int, lr: float, minutes: float | None = None
    ) -> "TrainingConfig":
        """The request with a task's defaults."""
        length = {} if self.epochs or self.minutes else {"epochs": epochs, "minutes": minutes}
        return TrainingConfig(**self.model_dump() | length | {"lr": self.lr or lr})


class TrainingConfig(TrainingOptions):
    """How long and how fast to train. With both `epochs` and `minutes`, the first to end counts."""

    lr: float = Field(gt=0)


def differing_option(stored: Mapping[str, Any], wanted: TrainingOptions) -> str | None:
    """The first flag in which an earlier run differed, as it had it."""
    for name, value in wanted:
        if (had := stored.get(name)) != value:
            flag = f"--{name.replace('_', '-')}"
            return f"no {flag}" if had is None else f"{flag} {had}"
    return None
