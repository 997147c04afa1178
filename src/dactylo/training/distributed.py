"""Data parallelism under a launcher, which is accelerate's work, and its one-process stand-in."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import GradientState
from accelerate.utils import get_int_from_env
from torch import Tensor, nn

T = TypeVar("T")

_WORLD_SIZES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_LONGEST_WAIT = timedelta(hours=4)
"""The others wait while the first process prepares a corpus."""


def is_launched() -> bool:
    """Whether a launcher started this process as one of several."""
    return bool(get_int_from_env(_WORLD_SIZES, 1) > 1)


def init_process_group(device: torch.device) -> "ProcessGroup":
    """Connect to the launcher's other processes, if there are any."""
    return _DistributedGroup(device) if is_launched() else ProcessGroup()


class ProcessGroup:
    """The processes of a run. All must call the same methods in the same order.

    This base class is a lone process. It makes no `Accelerator`, as the first of those fixes the
    device and the precision for the whole program, the caller's own training included.
    """

    rank = 0
    count = 1

    def shard(self, items: Iterable[T]) -> list[T]:
        """This process's part of the items. It is empty if there are too few to go round."""
        return list(items)

    def gather(self, own: Iterable[T]) -> list[T]:
        """Every process's items, by rank. Of shares, that is the order that they came in."""
        return list(own)

    def sum(self, own: Tensor) -> Tensor:
        """The element-wise sum over the processes."""
        return own

    def max(self, *own: float) -> list[float]:
        """The greatest of each value among the processes, so that all decide alike."""
        return list(own)

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """Give all processes the first one's weights, and average their gradients from now on."""
        return module

    def main_process_first(self) -> AbstractContextManager[object]:
        """For work that fills a machine's cache, which its other processes then only read."""
        return nullcontext()


class _DistributedGroup(ProcessGroup):
    def __init__(self, device: torch.device) -> None:
        self._accelerator = Accelerator(
            cpu=device.type == "cpu",
            # The setting is global, and a caller may have its own. The trainer never accumulates.
            gradient_accumulation_steps=GradientState().num_steps,
            kwargs_handlers=[
                InitProcessGroupKwargs(timeout=_LONGEST_WAIT),
                # Some backbones skip layers at random, or have weights that no output depends on.
                DistributedDataParallelKwargs(find_unused_parameters=True),
            ],
        )
        self._accelerator.native_amp = False  # the device sets the precision, not the launcher
        self.rank, self.count = self._accelerator.process_index, self._accelerator.num_processes

    def shard(self, items: Iterable[T]) -> list[T]:
        with self._accelerator.split_between_processes(list(items)) as own:
            return list(own)

    def gather(self, own: Iterable[T]) -> list[T]:
        return list(self._accelerator.gather_for_metrics(list(own), use_gather_object=True))

    def sum(self, own: Tensor) -> Tensor:
        total: Tensor = self._accelerator.reduce(own, "sum")
        return total

    def max(self, *own: float) -> list[float]:
        values = torch.tensor([own], dtype=torch.float32, device=self._accelerator.device)
        return list(self._accelerator.gather(values).amax(dim=0).tolist())

    def data_parallel(self, module: nn.Module) -> nn.Module:
        prepared: nn.Module = self._accelerator.prepare(module)
        return prepared

    def main_process_first(self) -> AbstractContextManager[object]:
        waiting: AbstractContextManager[object] = self._accelerator.local_main_process_first()
        return waiting
