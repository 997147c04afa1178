"""An exponential moving average (EMA) of the weights, which scores better than any one step's."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

_UPDATE_INTERVAL = 4
"""The steps between updates. Consecutive weights differ too little to be worth the time."""
_MAX_HORIZON_SHARE = 0.25
"""The horizon is at most this share of the steps so far, so the initial weights fade fast."""


class EMA:
    """An EMA of the trainable weights, with a decay of about 1 - 1 / `steps`. 0 turns it off."""

    def __init__(self, model: nn.Module, steps: int) -> None:
        trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._parameters = trainable if steps else {}
        self._horizon = steps
        self.weights: dict[str, Tensor] = {}

    def update(self, step: int) -> None:
        """Move the average towards the model's weights. Call it after every optimizer step."""
        if step % _UPDATE_INTERVAL:
            return
        horizon = max(1, min(self._horizon, step * _MAX_HORIZON_SHARE))
        rate = min(1.0, _UPDATE_INTERVAL / horizon)  # 1 - decay
        for name, parameter in self._parameters.items():
            current = parameter.detach()
            average = self.weights.get(name, current).to(current.device)
            self.weights[name] = average.lerp(current, rate)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Swap the averaged weights into the model for the length of a `with` block."""
        live = {name: self._parameters[name].detach().clone() for name in self.weights}
        self._assign(self.weights)
        try:
            yield
        finally:
            self._assign(live)

    def _assign(self, weights: dict[str, Tensor]) -> None:
        for name, tensor in weights.items():
            self._parameters[name].detach().copy_(tensor)
