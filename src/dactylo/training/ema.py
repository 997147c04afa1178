"""A running average of the weights, which scores better than the weights at any one step."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

_EVERY = 4
"""Neighbouring steps differ little, so updating at each one would only cost time."""


class EMA:
    """Remembers about the last `steps` steps. With 0 it does nothing."""

    def __init__(self, model: nn.Module, steps: int) -> None:
        self._parameters = {n: p for n, p in model.named_parameters() if p.requires_grad and steps}
        self._steps = steps
        self.weights: dict[str, Tensor] = {}

    def update(self, step: int) -> None:
        if step % _EVERY:
            return
        # Early on, the memory is shorter, so that the untrained weights fade fast.
        rate = min(1.0, _EVERY / max(1, min(self._steps, step / 4)))
        for name, parameter in self._parameters.items():
            now = parameter.detach()
            self.weights[name] = self.weights.get(name, now).to(now.device).lerp(now, rate)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the model has the averaged weights."""
        own = {name: self._parameters[name].detach().clone() for name in self.weights}
        self._assign(self.weights)
        try:
            yield
        finally:
            self._assign(own)

    def _assign(self, weights: dict[str, Tensor]) -> None:
        for name, tensor in weights.items():
            self._parameters[name].detach().copy_(tensor)
