"""Prefetching of batches in DataLoader workers while a GPU trains."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

T = TypeVar("T")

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
    loader = DataLoader(
        _FunctionDataset(load),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        prefetch_factor=1,
        multiprocessing_context="fork",
        collate_fn=lambda batch: batch,
        generator=torch.Generator(),  # the default is the global one, which dropout uses
    )
    return iter(loader)


class _FunctionDataset(Dataset[T], Generic[T]):
    def __init__(self, load: Callable[[int], T]) -> None:
        self._load = load

    def __getitem__(self, index: int) -> T:
        return self._load(index)
