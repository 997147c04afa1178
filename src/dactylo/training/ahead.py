"""Data made by other processes while a GPU trains."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

T = TypeVar("T")

_MOST_WORKERS = 8


def spare_workers() -> int:
    """Without a GPU every core trains. Workers are forked, which is safe on Linux alone."""
    if sys.platform != "linux" or not torch.cuda.is_available():
        return 0
    return min(len(os.sched_getaffinity(0)) - 1, _MOST_WORKERS)


def made_ahead(make: Callable[[int], T], numbers: range) -> Iterator[T]:
    """`make` of each number, in order. It must depend on its number alone."""
    workers = min(spare_workers(), len(numbers))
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
