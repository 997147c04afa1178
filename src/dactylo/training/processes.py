"""Training in several processes, with the result of training in one.

Every process holds the whole batch and works out the whole loss. Only the network's work is shared:
each runs it on a part of the rows, and they exchange its outputs, and later their gradients. So a
task need not know of processes, and no row is counted twice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import broadcast, recursively_apply
from torch import Tensor, nn

from dactylo.training.devices import cpu_only, fixed_size

_LONGEST_WAIT = timedelta(hours=4)


@contextmanager
def one_process_first() -> Iterator[None]:
    """For work that fills a cache, which the others then only read."""
    with PartialState(cpu_only(), timeout=_LONGEST_WAIT).local_main_process_first():
        yield


class Shared(nn.Module):
    """A network whose rows do not affect each other. Keywords are passed to it whole."""

    def __init__(self, network: nn.Module, accelerator: Accelerator) -> None:
        super().__init__()
        self.network, self._accelerator = network, accelerator

    def forward(self, *rows: Tensor | None, **whole: Any) -> Any:
        accelerator, count = self._accelerator, next(len(x) for x in rows if x is not None)
        size = fixed_size(-(-count // accelerator.num_processes))
        start = size * accelerator.process_index
        # The parts must be equal, so the last is filled with repeats, whose outputs are cut off.
        places = torch.arange(start, start + size) % count
        seed, device = int(torch.randint(2**31, ())), accelerator.device
        # Each has its own dropout, and what the tasks draw stays in step.
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(seed + accelerator.process_index)
            outputs = self.network(*(x if x is None else x[places] for x in rows), **whole)

        def joined(own: Tensor) -> Tensor:
            everyone = accelerator.gather(own.detach())
            return torch.cat([everyone[:start], own, everyone[start + size :]])[:count]

        return recursively_apply(joined, outputs)

    def sum_gradients(self) -> None:
        trained = [each for each in self.parameters() if each.requires_grad]
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in trained]
        sums = self._accelerator.reduce(torch.cat([each.flatten() for each in own]), "sum")
        for each, total in zip(trained, sums.split([x.numel() for x in own]), strict=True):
            each.grad = total.view_as(each)

    def copy_from_first(self) -> None:
        """After work that went by the clock, which may have got further in one than in another."""
        for tensor in self.state_dict().values():
            tensor.copy_(broadcast(tensor.clone()))

    def greatest(self, *values: float) -> list[float]:
        """Of each value, among the processes, so that all decide alike."""
        own = torch.tensor([values], dtype=torch.float32, device=self._accelerator.device)
        return list(self._accelerator.gather(own).amax(dim=0).tolist())
