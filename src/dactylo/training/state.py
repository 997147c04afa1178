"""How far a run has come, which can be read from its checkpoint without torch."""

from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from dactylo.modeldir import FORMAT
from dactylo.training.config import TrainingConfig
from dactylo.training.results import Epoch


class TrainerState(BaseModel):
    """How far a run has come. Checkpoints store these fields by name."""

    format: int = FORMAT
    settings: TrainingConfig
    fingerprint: str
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


def read_state(checkpoint: Path) -> TrainerState:
    """Read the state from a checkpoint's metadata, without loading its tensors."""
    with safe_open(checkpoint, "numpy") as file:
        return TrainerState.model_validate_json(file.metadata()["position"])


def stored_fingerprint(checkpoint: Path) -> str:
    """Return a checkpoint's fingerprint, or "" if it is missing or damaged."""
    try:
        return read_state(checkpoint).fingerprint
    except (OSError, SafetensorError, ValueError, TypeError, KeyError):
        return ""
