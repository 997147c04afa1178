"""The result of a training run, and the file that holds its history."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from dactylo.bootstrap import Interval
from dactylo.display import Displayable
from dactylo.errors import logger
from dactylo.modeldir import ModelFolder
from dactylo.training.config import TrainingConfig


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
    """Metrics on a sample of the training data, if the task has any."""
    rates: tuple[tuple[int, float], ...] = field(default=(), repr=False)
    """`(step, learning rate)` for a sample of the epoch's steps."""


@dataclass(frozen=True)
class TrainingResult(Displayable):
    """Where the model is, and how training went."""

    folder: Path
    history: tuple[Epoch, ...]
    best: Epoch
    """The epoch whose weights were kept: the last one, if there was no validation."""
    validation: dict[str, float]
    """The validation metrics of the exported model."""
    intervals: dict[str, Interval] = field(default_factory=dict)
    """Confidence intervals for the headline metrics, by name."""
    writes: bool = True
    """True in the one process that writes the folder. The others return without waiting for it."""
    device: str = "cpu"
    """The kind of device that trained it, such as `cuda`."""
    by_character: dict[str, float] = field(default_factory=dict)
    """After training on photos: for each letter, the share of its uses that were read right."""
    positive_rows: int | None = None
    """For a text model, the validation's `TextEvaluation.positive_rows`."""

    def record(self, settings: TrainingConfig, data: str, identity: BaseModel) -> dict[str, Any]:
        """Return what a manifest stores about the run, as its `training` field.

        `data` is the name of what it was trained on.
        """
        kept = {"kept_epoch": self.best.epoch, "steps": self.best.steps}
        source = {"data": data, "identity": identity.model_dump(mode="json")}
        return settings.model_dump() | source | kept


def history_lines(history: Iterable[Epoch]) -> str:
    """Format the epochs as the contents of `history.jsonl`."""
    return "".join(json.dumps(asdict(epoch)) + "\n" for epoch in history)


def read_history(folder: ModelFolder) -> list[Epoch]:
    """Read a folder's history. It is empty if missing or damaged, as a model works without it."""
    lines = folder.history.read_bytes().splitlines() if folder.history.is_file() else []
    try:
        return list(map(TypeAdapter(Epoch).validate_json, lines))
    except ValidationError:
        logger.warning(f"{folder.history} is damaged, and was left out.")
        return []
