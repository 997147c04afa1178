"""The options of a training run, and its learning-rate schedules.

A user passes `TrainingArguments`. Those that shape the run are checked as `TrainingOptions`, and
become a `TrainingConfig` once the task has filled in its defaults.
"""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError

from dactylo.errors import DactyloError, arg
from dactylo.options import Option
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.training.overrides import Overrides

DEFAULT_BATCH_SIZE = 32
"""For text. Each fingerspelling preset has its own."""
DEFAULT_VALID_SHARE = 0.1
DEFAULT_SEED = 0
DEFAULT_DEVICE = "auto"

DEVICES = ("auto", "cpu", "cuda", "mps", "xla")
TRACKERS = ("tensorboard", "wandb", "mlflow")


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


class TrainingArguments(TypedDict, total=False):
    """What every function that trains takes. See `docs/training.md`."""

    valid: Annotated[
        TableSource | None, Option("Data to validate on. Default: held out.", flag_type=Path | None)
    ]
    valid_share: Annotated[
        float, Option("The share to hold out, or 0 for none.", DEFAULT_VALID_SHARE)
    ]
    epochs: Annotated[int | None, Option("Passes over the data.")]
    minutes: Annotated[float | None, Option("Fit the whole schedule into this time.")]
    lr: Annotated[float | None, Option("The peak learning rate.")]
    limit: Annotated[int | None, Option("Use only this many shuffled examples.")]
    seed: Annotated[
        int, Option("On a CPU with set epochs, the same seed gives the same model.", DEFAULT_SEED)
    ]
    resume: Annotated[bool, Option("Go on with an unfinished run.", False)]
    overwrite: Annotated[bool, Option("Replace what is in the output folder.", False)]
    device: Annotated[str, Option(f"One of: {', '.join(DEVICES)}.", DEFAULT_DEVICE)]
    overrides: Annotated[
        Overrides | Sequence[str] | None,
        Option(
            "Change a setting of the architecture or its recipe, such as dropout.",
            metavar="KEY=VALUE",
            flag_type=list[str] | None,
        ),
    ]
    log_with: Annotated[str | None, Option(f"Send the history to: {', '.join(TRACKERS)}.")]


class TextTrainingArguments(TrainingArguments, TableOptions, total=False):
    """What every function that trains on a table takes."""


class TrainingOptions(BaseModel):
    """The arguments that shape a run, checked. A task fills in a length and `lr` that are None."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    epochs: int | None = Field(ge=1)
    minutes: float | None = Field(gt=0)
    batch_size: int = Field(ge=1)
    lr: float | None = Field(gt=0)
    valid_share: float = Field(ge=0, lt=1)
    limit: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**32)
    overrides: dict[str, Any] | None = None
    fold: str | None = None
    """Which fold of the signers is held out, as in 2/5."""

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build the options, or raise a `DactyloError` that names the first invalid argument."""
        try:
            return cls(**values | {"overrides": read_overrides(values.get("overrides"))})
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


_VALUE: TypeAdapter[Any] = TypeAdapter(
    Annotated[int | FiniteFloat | bool | str, Field(union_mode="left_to_right")]
)


def read_overrides(given: Any) -> dict[str, Any] | None:
    """Read a dict or "KEY=VALUE" texts. Both give the same values, so either resumes a run."""
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    overrides = {}
    for each in given if isinstance(given, list | tuple) else filter(None, [given]):
        key, _, value = (part.strip() for part in str(each).partition("="))
        if not (key and value):
            raise DactyloError(f"{arg('overrides')} has '{each}'. Write KEY=VALUE, as in heads=8.")
        if (key := key.replace("-", "_")) in TrainingOptions.model_fields:
            raise DactyloError(f"{arg('overrides')}: use {arg(key)} to set {key}.")
        overrides[key] = _VALUE.validate_python(value)
    return overrides or None


def differing_option(stored: Mapping[str, Any], wanted: TrainingOptions) -> str | None:
    """Describe an earlier run's value for the first option that differs, or return None.

    The description completes the sentence "The run had ...".
    """
    for name, value in wanted:
        if (earlier := stored.get(name)) == value:
            continue
        if isinstance(earlier, dict):
            return f"{arg(name)} with {', '.join(f'{k}={v}' for k, v in earlier.items())}"
        return f"no {arg(name)}" if earlier is None else arg(name, earlier)
    return None


WARMUP_GROWTH = {"double": 2.0, "tenfold": 10.0}
"""The choices for `stepped_warmup_cosine_decay`: the factor from one warmup stage to the next."""

_WARMUP_FRACTION = 0.04
_DECAY_FRACTION = 0.7
_MIN_LR_MULTIPLIER = 0.01
_MIN_TRAINING_SHARE = 0.25
"""The share of a time budget that training steps get, however long the other work takes."""


def fraction_done(config: TrainingConfig, epochs: float, seconds: float, overhead: float) -> float:
    """Return a run's progress from 0 to 1, by its epochs or its time, whichever is further on.

    Schedules take this and not a step, so that a run with a time budget finishes its decay.
    `seconds` counts from the first step. `overhead` is the seconds of the budget that go to work
    before the first step and after the last.
    """
    by_epochs = epochs / config.epochs if config.epochs else 0.0
    budget = 60 * (config.minutes or math.inf)
    by_clock = seconds / max(budget - overhead, budget * _MIN_TRAINING_SHARE)
    return min(1.0, max(by_epochs, by_clock))


def warmup_stable_decay(progress: float) -> float:
    """Return the multiplier of the peak rate: a linear warmup, a plateau, and a linear decay."""
    warmup, decay = progress / _WARMUP_FRACTION, (1 - progress) / _DECAY_FRACTION
    return max(_MIN_LR_MULTIPLIER, min(warmup, 1.0, decay))


def stepped_warmup_cosine_decay(progress: float, growth: float) -> float:
    """Return the multiplier of the peak rate: a stepped warmup, then a cosine decay to zero.

    The warmup has ten stages of 1% of the run, each at `growth` times the rate of the one before.
    """
    percent = int(progress * 100 + 1e-9)  # rounding error must not delay a stage
    if percent < 10:
        return float(growth ** (percent - 10))
    return (1 + math.cos(math.pi * (progress - 0.1) / 0.9)) / 2


_MIN_STEPS = 300
_MAX_EPOCHS = 30


def default_epochs(steps_per_epoch: int, usual: int, min_steps: int = _MIN_STEPS) -> int:
    """Return the `usual` epochs, or more for a small table, until it has `min_steps`."""
    return min(max(usual, math.ceil(min_steps / steps_per_epoch)), _MAX_EPOCHS)
