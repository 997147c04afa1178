"""Data parallelism through accelerate, and prefetching of batches in worker processes."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from datetime import timedelta
from threading import Thread
from typing import Generic, TypeVar

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import GradientState
from accelerate.utils import recursively_apply
from accelerate.utils.environment import get_cpu_distributed_information
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from dactylo.errors import DactyloError
from dactylo.progress import is_launched

T = TypeVar("T")

_TIMEOUT = timedelta(hours=4)
"""Long, because the other processes wait while the first one prepares a corpus."""


def export_ranks() -> None:
    """Set torchrun's variables from mpirun's. accelerate does so only on a CPU."""
    if not is_launched():
        return
    ranks = get_cpu_distributed_information()
    if ranks.local_world_size == ranks.world_size:
        os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    elif "MASTER_ADDR" not in os.environ:
        raise DactyloError(
            "The processes cannot find each other. Set MASTER_ADDR to the first one's host in all "
            "of them, as with: mpirun env MASTER_ADDR=HOST dactylo ..."
        )
    os.environ.setdefault("MASTER_PORT", "29500")
    os.environ.update({name.upper(): str(value) for name, value in asdict(ranks).items()})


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
        if self.count == 1:  # each would take itself for the first, and write the folder
            raise DactyloError(
                f"Several processes cannot train together on {device.type}. Start only one."
            )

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


_MAX_WORKERS = 8


def num_workers(device: torch.device) -> int:
    """Return the number of DataLoader workers to use.

    It is 0 without CUDA, where training needs every core, and off Linux, where forking is unsafe.
    """
    if sys.platform != "linux" or device.type != "cuda":
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(0, min(cores - 1, _MAX_WORKERS))


def prefetch(load: Callable[[int], T], indices: range, device: torch.device) -> Iterator[T]:
    """Yield `load(index)` for each index, in order. `load` must depend only on its index."""
    workers = min(num_workers(device), len(indices))
    if not workers:
        return map(load, indices)
    dataset = _FunctionDataset(load)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        prefetch_factor=1,
        multiprocessing_context="fork",
        # Tensors would go through shared memory, of which a container may have only 64 MB.
        collate_fn=lambda batch: recursively_apply(Tensor.numpy, batch),
        pin_memory=device.type == "cuda",  # for its thread, which receives while the model trains
        generator=torch.Generator(),  # the default is the global one, which dropout uses
        worker_init_fn=lambda _: Thread(target=_exit_on_parent_sigterm, daemon=True).start(),
    )
    # A SIGTERM to the whole job reaches the workers too, which must live until the run has saved.
    # They inherit this mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        return map(_as_tensors, loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        # Only the workers need it. Here it would form a cycle with the task, and the garbage
        # collector would close their queues first, and then wait five seconds for each.
        del dataset.load


def _as_tensors(batch: T) -> T:
    tensors: T = recursively_apply(
        torch.from_numpy, batch, test_type=lambda each: isinstance(each, np.ndarray)
    )
    return tensors


def _exit_on_parent_sigterm() -> None:
    """End a worker when its parent terminates it, as Python does at exit before it waits."""
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
        pass
    os._exit(0)


class _FunctionDataset(Dataset[T], Generic[T]):
    def __init__(self, load: Callable[[int], T]) -> None:
        self.load = load

    def __getitem__(self, index: int) -> T:
        return self.load(index)
