"""Saving and resuming a run, and loading a finished model's weights.

A checkpoint is a single safetensors file, so that it can be replaced atomically. Its tensors are
named `group/name`. The groups are `model`, `average` (the EMA), `best`, and
`optimizer.<index>.<parameter>`. The metadata key `position` holds the `TrainerState` as JSON.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.errors import DactyloError
from dactylo.files import atomic_path, remove_partials
from dactylo.modeldir import ModelFolder
from dactylo.training.optimizers import EMA
from dactylo.training.results import read_history
from dactylo.training.run import (
    TrainerState,
    check_same_run,
    different_run_error,
    reading_checkpoint,
)

_SYSTEM_ERROR = re.compile(r"I/O error: (?P<text>.+?) \(os error (?P<number>\d+)\)")
"""Finds an OS error, which safetensors reports only as text in its own message."""


@dataclass
class Checkpoint:
    """Everything that changes while a model trains."""

    state: TrainerState
    model: nn.Module
    optimizers: Sequence[Optimizer]
    ema: EMA
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights of the best epoch so far, on the CPU."""

    def weights(self) -> dict[str, Tensor]:
        """Return the state dict without frozen parameters, which may be most of the model."""
        frozen = {name for name, p in self.model.named_parameters() if not p.requires_grad}
        return {name: t for name, t in self.model.state_dict().items() if name not in frozen}

    def save(self, path: Path) -> None:
        groups = {"model": self.weights(), "average": self.ema.weights, "best": self.best}
        for index, optimizer in enumerate(self.optimizers):
            for parameter, optimizer_state in optimizer.state_dict()["state"].items():
                groups[f"optimizer.{index}.{parameter}"] = optimizer_state
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, named in groups.items()
            for name, tensor in named.items()
        }
        remove_partials(path.parent)
        with atomic_path(path) as partial:
            try:  # serializing to bytes first would take twice the state's size in extra memory
                save_file(tensors, partial, {"position": self.state.model_dump_json()})
            except SafetensorError as error:
                if cause := _SYSTEM_ERROR.search(str(error)):
                    raise OSError(int(cause["number"]), cause["text"]) from error
                raise

    def restore(self, folder: ModelFolder) -> bool:
        """Load a folder's checkpoint, or raise an error if it is another run's.

        Returns False if it is this run's, but its weights no longer fit the data.
        """
        stored = check_same_run(folder, self.state.settings, self.state.identity)
        if stored.get("must_restart"):
            return False
        with reading_checkpoint(folder.checkpoint):
            state, tensors = TrainerState.model_validate(stored), load_file(folder.checkpoint)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/")
            groups[group][name] = tensor.clone()  # unmaps the file, which the next save replaces
        if _shapes(groups["model"]) != _shapes(self.weights()):
            if stored.get("may_restart"):
                return False
            raise different_run_error(folder)
        self.state, self.best = state, groups["best"]
        self.ema.weights = groups["average"]
        self.model.load_state_dict(groups["model"], strict=False)
        for index, optimizer in enumerate(self.optimizers):
            prefix = f"optimizer.{index}."
            optimizer_state = {
                int(group.removeprefix(prefix)): named
                for group, named in groups.items()
                if group.startswith(prefix)
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
        return True

    def restore_finished(self, folder: ModelFolder) -> None:
        """Load this run from its finished model, in case it was stopped just after writing it."""
        state = self.state
        state.best_epoch = check_same_run(folder, state.settings, state.identity)["kept_epoch"]
        state.history, state.finished = read_history(folder), True
        load_weights(self.model, folder)


def _shapes(weights: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in weights.items()}


def load_weights(model: nn.Module, folder: ModelFolder) -> None:
    """Load a model folder's weights into `model`, and put it in eval mode."""
    folder.require_weights()
    try:
        model.eval().load_state_dict(load_file(folder.weights))
    except (SafetensorError, RuntimeError) as error:
        raise DactyloError(f"{folder.weights} is damaged, or is another model's.") from error
