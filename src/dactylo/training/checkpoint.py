"""A run's whole state in one safetensors file, so that it is replaced in one step."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.errors import DactyloError, require_file
from dactylo.files import atomic_path, remove_partials
from dactylo.modeldir import FORMAT, Manifest, ModelFolder
from dactylo.training.config import TrainingConfig, differing_option
from dactylo.training.ema import EMA
from dactylo.training.results import Epoch, read_history

_OTHER_DATA = "other data or another starting point"
_SYSTEM_ERROR = re.compile(r"I/O error: (?P<text>.+?) \(os error (?P<number>\d+)\)")
"""safetensors gives the system's error only inside its own message."""


class TrainerState(BaseModel):
    """How far a run has come."""

    format: int = FORMAT
    settings: TrainingConfig
    fingerprint: str
    steps: int = 0
    seconds: float = 0.0
    opening: float = 0.0
    closing: float = 0.0
    """The seconds that went before the first step, and those kept for after the last."""
    lr: float = 0.0
    epoch_steps: int = 0
    epoch_loss: float = 0.0
    epoch_rates: list[tuple[int, float]] = []
    next_rate: float = 0.0
    """The share of the run at which the learning rate is next recorded."""
    history: list[Epoch] = []
    best_epoch: int = 0
    finished: bool = False


@dataclass
class Checkpoint:
    """Everything that changes while a model trains."""

    position: TrainerState
    model: nn.Module
    optimizers: Sequence[Optimizer]
    average: EMA
    best: dict[str, Tensor] = field(default_factory=dict)

    def weights(self) -> dict[str, Tensor]:
        """The model's state without its frozen parameters, which may be most of it."""
        frozen = {name for name, p in self.model.named_parameters() if not p.requires_grad}
        return {name: t for name, t in self.model.state_dict().items() if name not in frozen}

    def save(self, path: Path) -> None:
        groups = {"model": self.weights(), "average": self.average.weights, "best": self.best}
        for index, optimizer in enumerate(self.optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                groups[f"optimizer.{index}.{parameter}"] = state
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, named in groups.items()
            for name, tensor in named.items()
        }
        remove_partials(path.parent)
        with atomic_path(path) as partial:
            try:  # by way of bytes, a save would take twice the state's memory on top
                save_file(tensors, partial, {"position": self.position.model_dump_json()})
            except SafetensorError as error:
                if cause := _SYSTEM_ERROR.search(str(error)):
                    raise OSError(int(cause["number"]), cause["text"]) from error
                raise

    def restore(self, path: Path, matches_fingerprint: Callable[[str], bool]) -> None:
        """Go on from a checkpoint with the same settings, whose fingerprint `continues` accepts."""
        try:
            with safe_open(path, "pt") as file:
                stored = TrainerState.model_validate_json(file.metadata()["position"])
            tensors = load_file(path)
        except (SafetensorError, ValueError, TypeError, KeyError) as error:
            raise DactyloError(f"{path} is damaged. Start again with --overwrite.") from error
        _check_same_run(path, stored, self.position.settings, matches_fingerprint)
        stored.fingerprint = self.position.fingerprint

        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/")
            groups[group][name] = tensor.clone()  # lets go of the file, which will be replaced
        if _shapes(groups["model"]) != _shapes(self.weights()):
            raise _another_run(path, _OTHER_DATA)
        self.position, self.best = stored, groups["best"]
        self.average.weights = groups["average"]
        self.model.load_state_dict(groups["model"], strict=False)
        for index, optimizer in enumerate(self.optimizers):
            prefix = f"optimizer.{index}."
            state = {int(k.removeprefix(prefix)): groups[k] for k in groups if k.startswith(prefix)}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def restore_finished(
        self, folder: ModelFolder, matches_fingerprint: Callable[[str], bool]
    ) -> None:
        """Take up the same run from its model, as it may have been stopped after writing that."""
        record, position = folder.read(Manifest).training, self.position
        history, had = read_history(folder), differing_option(record, position.settings)
        if had or not history or not matches_fingerprint(str(record.get("fingerprint"))):
            raise DactyloError(
                f"{folder.path} holds a finished model, which had {had or _OTHER_DATA}. "
                "Choose another --out, or use --overwrite."
            )
        position.history, position.best_epoch = history, record["kept_epoch"]
        position.finished = True
        load_weights(self.model, folder)


def _check_same_run(
    path: Path,
    stored: TrainerState,
    wanted: TrainingConfig,
    matches_fingerprint: Callable[[str], bool],
) -> None:
    if stored.format > FORMAT:
        raise DactyloError(f"{path} was written by a newer dactylo. Upgrade to resume it.")
    had = differing_option(stored.settings.model_dump(), wanted)
    if had or not matches_fingerprint(stored.fingerprint):
        raise _another_run(path, had or _OTHER_DATA)


def _another_run(path: Path, had: str) -> DactyloError:
    return DactyloError(
        f"The run in {path.parents[1]} had {had}. "
        "Repeat the first command with --resume, or start again with --overwrite."
    )


def _shapes(weights: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in weights.items()}


def load_weights(model: nn.Module, folder: ModelFolder) -> None:
    """Fill `model`, and leave it ready to run."""
    require_file(folder.weights)
    try:
        model.eval().load_state_dict(load_file(folder.weights))
    except (SafetensorError, RuntimeError) as error:
        raise DactyloError(f"{folder.weights} is damaged, or is another model's.") from error
