"""Data made by other processes while a GPU trains."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

T = TypeVar("T")

_MOST_WORKERS = 8


def num_workers(device: torch.device) -> int:
    """Without a GPU every core trains. Workers are forked, which is safe on Linux alone."""
    if sys.platform != "linux" or device.type != "cuda":
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(0, min(cores - 1, _MOST_WORKERS))


def prefetch(make: Callable[[int], T], numbers: range, device: torch.device) -> Iterator[T]:
    """`make` of each number, in order. It must depend on its number alone."""
    workers = min(num_workers(device), len(numbers))
    if not workers:
        return map(make, numbers)
    loader = DataLoader(
        _Made(make),
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        prefetch_factor=1,
        multiprocessing_context="fork",
        collate_fn=lambda made: made,
        generator=torch.Generator(),  # or it would draw from the generator that dropout uses
    )
    return iter(loader)


class _Made(Dataset[T], Generic[T]):
    def __init__(self, make: Callable[[int], T]) -> None:
        self._make = make

    def __getitem__(self, index: int) -> T:
        return self._make(index)
