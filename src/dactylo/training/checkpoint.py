"""Saving and resuming a run, and loading a finished model's weights.

A checkpoint is a single safetensors file, so that it can be replaced atomically. Its tensors are
named `group/name`. The groups are `model`, `average` (the EMA), `best`, and
`optimizer.<index>.<parameter>`. The metadata key `position` holds the `TrainerState` as JSON.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.errors import DactyloError, arg
from dactylo.files import atomic_path, remove_partials
from dactylo.modeldir import FORMAT, Manifest, ModelFolder
from dactylo.training.config import TrainingConfig, differing_option
from dactylo.training.ema import EMA
from dactylo.training.results import read_history
from dactylo.training.state import TrainerState, read_state

_OTHER_DATA = "other data or another starting point"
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

    def restore(self, path: Path, matches_fingerprint: Callable[[str], bool]) -> None:
        """Load a checkpoint, or raise if its options or its fingerprint are another run's."""
        try:
            stored = read_state(path)
            tensors = load_file(path)
        except (SafetensorError, ValueError, TypeError, KeyError) as error:
            raise DactyloError(
                f"{path} is damaged. Start again with {arg('overwrite', True)}."
            ) from error
        _check_same_run(path, stored, self.state.settings, matches_fingerprint)
        stored.fingerprint = self.state.fingerprint

        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/")
            groups[group][name] = tensor.clone()  # unmaps the file, which the next save replaces
        if _shapes(groups["model"]) != _shapes(self.weights()):
            raise different_run_error(path)
        self.state, self.best = stored, groups["best"]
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

    def restore_finished(
        self, folder: ModelFolder, matches_fingerprint: Callable[[str], bool]
    ) -> None:
        """Load this run from its finished model, in case it was stopped just after writing it."""
        state = self.state
        check_finished_run(folder, state.settings, matches_fingerprint)
        state.history = read_history(folder)
        state.best_epoch = folder.read(Manifest).training["kept_epoch"]
        state.finished = True
        load_weights(self.model, folder)


def check_finished_run(
    folder: ModelFolder, settings: TrainingConfig, matches_fingerprint: Callable[[str], bool]
) -> None:
    """Raise unless the finished model in `folder` had these settings and this fingerprint."""
    record = folder.read(Manifest).training
    difference = differing_option(record, settings)
    is_same = (
        not difference
        and read_history(folder)
        and matches_fingerprint(str(record.get("fingerprint")))
    )
    if not is_same:
        raise DactyloError(
            f"{folder.path} holds a finished model, which had {difference or _OTHER_DATA}. "
            f"Choose another {arg('out')}, or use {arg('overwrite', True)}."
        )


def _check_same_run(
    path: Path,
    stored: TrainerState,
    wanted: TrainingConfig,
    matches_fingerprint: Callable[[str], bool],
) -> None:
    if stored.format > FORMAT:
        raise DactyloError(f"{path} was written by a newer dactylo. Upgrade to resume it.")
    difference = differing_option(stored.settings.model_dump(), wanted)
    if difference or not matches_fingerprint(stored.fingerprint):
        raise different_run_error(path, difference or _OTHER_DATA)


def different_run_error(path: Path, difference: str = _OTHER_DATA) -> DactyloError:
    return DactyloError(
        f"The run in {path.parents[1]} had {difference}. "
        f"Repeat the first command with {arg('resume', True)}, "
        f"or start again with {arg('overwrite', True)}."
    )


def _shapes(weights: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in weights.items()}


def load_weights(model: nn.Module, folder: ModelFolder) -> None:
    """Load a model folder's weights into `model`, and put it in eval mode."""
    folder.require_weights()
    try:
        model.eval().load_state_dict(load_file(folder.weights))
    except (SafetensorError, RuntimeError) as error:
        raise DactyloError(f"{folder.weights} is damaged, or is another model's.") from error
