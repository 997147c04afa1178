"""The optimizers (AdamW, Muon, and RAdam with Lookahead), and the EMA of the weights."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn, optim

from dactylo.training.devices import has_bfloat16

_LOOKAHEAD_STEPS = 5
_LOOKAHEAD_ALPHA = 0.5
"""How far the slow weights move towards the fast ones, every `_LOOKAHEAD_STEPS`."""

_MUON_MOMENTUM = 0.95
_MUON_UPDATE_RMS = 0.2
"""About that of AdamW's updates, so that both optimizers can use one learning rate."""
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


def muon_and_adamw(
    model: nn.Module, hidden: Collection[nn.Module], lr: float, weight_decay: float
) -> list[optim.Optimizer]:
    """Create Muon for the linear weights inside `hidden`, and AdamW without decay for the rest."""
    matrices = [
        layer.weight for part in hidden for layer in part.modules() if isinstance(layer, nn.Linear)
    ]
    for_muon = set(matrices)
    others = [parameter for parameter in model.parameters() if parameter not in for_muon]
    return [Muon(matrices, lr, weight_decay), adamw(others, lr, weight_decay=0)]


def adamw(parameters: list[nn.Parameter], lr: float, weight_decay: float) -> optim.AdamW:
    """Create AdamW, with its fused kernel on the devices that have one."""
    fused = parameters[0].device.type != "xla"
    return optim.AdamW(parameters, lr, weight_decay=weight_decay, fused=fused)


class LookaheadRAdam(optim.RAdam):
    """RAdam with Lookahead and decoupled weight decay.

    Every few steps, slow weights move towards the model's, and the model restarts from them.
    Each step shrinks the weights by `weight_decay` times the current learning rate.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay, decoupled_weight_decay=True)

    def step(self, closure: Any = None) -> Any:
        updated = [p for group in self.param_groups for p in group["params"] if p.grad is not None]
        # RAdam initializes a state only if it is empty, so add the slow weights after its step.
        initial = {p: p.detach().clone() for p in updated if not self.state[p]}
        super().step(closure)
        for parameter in updated:
            state = self.state[parameter]
            if parameter in initial:
                state["slow"] = initial[parameter]
            if state["step"] % _LOOKAHEAD_STEPS == 0:
                parameter.detach().copy_(state["slow"].lerp_(parameter.detach(), _LOOKAHEAD_ALPHA))


class Muon(optim.Optimizer):
    """Nesterov momentum with each matrix's update orthogonalized, and scaled to match AdamW's.

    `torch.optim.Muon` always works in bfloat16, which most laptops' processors must emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        defaults = {"lr": lr, "momentum": _MUON_MOMENTUM, "weight_decay": weight_decay}
        super().__init__(matrices, defaults)
        device = self.param_groups[0]["params"][0].device
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            lr, beta = group["lr"], group["momentum"]
            for matrix in group["params"]:
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - beta)
                update = _orthogonalize(matrix.grad.lerp(momentum, beta).to(self._dtype))
                weights = matrix.detach().mul_(1 - lr * group["weight_decay"])
                weights.sub_(update, alpha=_MUON_UPDATE_RMS * lr * max(matrix.shape) ** 0.5)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1 with a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T.contiguous()).T
    x: Tensor = matrix / matrix.norm().clamp(min=1e-7)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        polynomial = _addmm(gram, gram, gram, beta=b, alpha=c)
        x = _addmm(x, polynomial, x, beta=a)
    return x


def _addmm(addend: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float = 1) -> Tensor:
    if addend.device.type == "xla":  # torch_xla would run a scaled addmm on the CPU
        return beta * addend + alpha * (left @ right)
    return torch.addmm(addend, left, right, beta=beta, alpha=alpha)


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
