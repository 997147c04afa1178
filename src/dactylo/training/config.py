"""The options that every training run takes, with their defaults and their checks."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dactylo.errors import DactyloError, arg

DEFAULT_BATCH_SIZE = 32
"""For text. Each fingerspelling preset has its own."""
DEFAULT_VALID_SHARE = 0.1
DEFAULT_SEED = 0
DEFAULT_DEVICE = "auto"

DEVICES = ("auto", "cpu", "cuda", "mps", "xla")


def check_device_name(device: str) -> str:
    """Check a device's name, and return it in lower case.

    The device is not one of the `TrainingOptions`, because a run may resume on another device.
    """
    name = str(device).lower()
    if name not in DEVICES and not re.fullmatch(r"cuda:(0|[1-9]\d?)", name):
        raise DactyloError(
            f"There is no {arg('device')} '{device}'. Choose from: {', '.join(DEVICES)}."
        )
    return name


class TrainingOptions(BaseModel):
    """The options as a user passed them. A task fills in the length and `lr` if they are None."""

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
        """Build the options, or raise a `DactyloError` that names the first invalid argument."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name = arg(str(first["loc"][0]))
            raise DactyloError(f"{name} is {first['input']}. {first['msg']}.") from error

    def with_defaults(
        self, *, lr: float, epochs: int | None = None, minutes: float | None = None
    ) -> "TrainingConfig":
        """Fill in a task's defaults. Its length applies only if the user set neither budget."""
        length = {} if self.epochs or self.minutes else {"epochs": epochs, "minutes": minutes}
        values = self.model_dump() | length | {"lr": self.lr or lr}
        return TrainingConfig(**values)


class TrainingConfig(TrainingOptions):
    """The options with defaults filled in. A run ends when `epochs` or `minutes` runs out."""

    lr: float = Field(gt=0)


def differing_option(stored: Mapping[str, Any], wanted: TrainingOptions) -> str | None:
    """Describe an earlier run's value for the first option that differs, or return None.

    The description completes the sentence "The run had ...".
    """
    for name, value in wanted:
        if (earlier := stored.get(name)) != value:
            return f"no {arg(name)}" if earlier is None else arg(name, earlier)
    return None
