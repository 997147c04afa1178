"""Data parallelism through accelerate, with the same interface for a single process."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import GradientState
from torch import Tensor, nn

from dactylo.training.launcher import is_launched

T = TypeVar("T")

_TIMEOUT = timedelta(hours=4)
"""Long, because the other processes wait while the first one prepares a corpus."""


def init_process_group(device: torch.device) -> "ProcessGroup":
    """Connect to the launcher's other processes, if there are any."""
    return _DistributedGroup(device) if is_launched() else ProcessGroup()


class ProcessGroup:
    """The processes of a run. All must call the same methods in the same order.

    This base class is a single process. It creates no `Accelerator`, because the first one fixes
    the device and the precision for the whole program, including the caller's own training.
    """

    rank = 0
    count = 1

    def shard(self, items: Iterable[T]) -> list[T]:
        """Return this process's part of the items, which is empty if there are too few."""
        return list(items)

    def gather(self, local: Iterable[T]) -> list[T]:
        """Concatenate every process's items by rank. This undoes `shard`."""
        return list(local)

    def sum(self, local: Tensor) -> Tensor:
        """Sum a tensor element-wise over the processes (all-reduce)."""
        return local

    def max(self, *local: float) -> list[float]:
        """Return each value's maximum over the processes, so that all make the same decision."""
        return list(local)

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """Copy rank 0's weights to every process, and average their gradients from now on."""
        return module

    def main_process_first(self) -> AbstractContextManager[object]:
        """Return a context that each machine's first process runs first, to fill a cache."""
        return nullcontext()


class _DistributedGroup(ProcessGroup):
    def __init__(self, device: torch.device) -> None:
        self._accelerator = Accelerator(
            cpu=device.type == "cpu",
            # This setting is global, so keep the caller's value. The trainer never accumulates.
            gradient_accumulation_steps=GradientState().num_steps,
            kwargs_handlers=[
                InitProcessGroupKwargs(timeout=_TIMEOUT),
                # Some backbones skip layers at random, or have weights that no output depends on.
                DistributedDataParallelKwargs(find_unused_parameters=True),
            ],
        )
        self._accelerator.native_amp = False  # the device sets the precision, not the launcher
        self.rank, self.count = self._accelerator.process_index, self._accelerator.num_processes

    def shard(self, items: Iterable[T]) -> list[T]:
        with self._accelerator.split_between_processes(list(items)) as local:
            return list(local)

    def gather(self, local: Iterable[T]) -> list[T]:
        return list(self._accelerator.gather_for_metrics(list(local), use_gather_object=True))

    def sum(self, local: Tensor) -> Tensor:
        total: Tensor = self._accelerator.reduce(local, "sum")
        return total

    def max(self, *local: float) -> list[float]:
        values = torch.tensor([local], dtype=torch.float32, device=self._accelerator.device)
        return list(self._accelerator.gather(values).amax(dim=0).tolist())

    def data_parallel(self, module: nn.Module) -> nn.Module:
        prepared: nn.Module = self._accelerator.prepare(module)
        return prepared

    def main_process_first(self) -> AbstractContextManager[object]:
        waiting: AbstractContextManager[object] = self._accelerator.local_main_process_first()
        return waiting
