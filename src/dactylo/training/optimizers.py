"""Optimizers for networks that are trained from scratch."""

from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor, nn, optim

from dactylo.training.devices import has_bfloat16


def muon_and_adamw(
    model: nn.Module, hidden: Collection[nn.Module], lr: float
) -> list[optim.Optimizer]:
    """Muon for the dense layers inside `hidden`, and AdamW for every other parameter."""
    matrices = [
        layer.weight for part in hidden for layer in part.modules() if isinstance(layer, nn.Linear)
    ]
    taken = set(matrices)
    others = [parameter for parameter in model.parameters() if parameter not in taken]
    return [Muon(matrices, lr), adamw(others, lr, weight_decay=0)]


def adamw(parameters: list[nn.Parameter], lr: float, weight_decay: float) -> optim.AdamW:
    """AdamW, with its fused kernel on the devices that have one."""
    fused = parameters[0].device.type != "xla"
    return optim.AdamW(parameters, lr, weight_decay=weight_decay, fused=fused)


class LookaheadRAdam(optim.RAdam):
    """RAdam, whose weights go back half-way to where they were after every five steps.

    Each step shrinks the weights by `weight_decay` times the current rate.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay, decoupled_weight_decay=True)

    def step(self, closure: Any = None) -> Any:
        moving = [p for group in self.param_groups for p in group["params"] if p.grad is not None]
        # RAdam sets a parameter's state up only if it is empty, so the slow weights join it after.
        starts = {p: p.detach().clone() for p in moving if not self.state[p]}
        super().step(closure)
        for parameter in moving:
            state = self.state[parameter]
            if parameter in starts:
                state["slow"] = starts[parameter]
            if state["step"] % 5 == 0:
                parameter.detach().copy_(state["slow"].lerp_(parameter.detach(), 0.5))


class Muon(optim.Optimizer):
    """Nesterov momentum with each matrix's update made orthogonal, at AdamW's scale.

    torch's own always works in bfloat16, which most laptops' processors must emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float) -> None:
        super().__init__(matrices, {"lr": lr, "momentum": 0.95, "weight_decay": 0.05})
        device = self.param_groups[0]["params"][0].device
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            lr, kept = group["lr"], group["momentum"]
            for matrix in group["params"]:
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - kept)
                update = _orthogonal(matrix.grad.lerp(momentum, kept).to(self._dtype))
                weights = matrix.detach().mul_(1 - lr * group["weight_decay"])
                weights.sub_(update, alpha=0.2 * lr * max(matrix.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1, by five steps of a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T.contiguous()).T
    x: Tensor = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = _addmm(x, _addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _addmm(start: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float = 1) -> Tensor:
    if start.device.type == "xla":  # which leaves the scaled form to the CPU
        return beta * start + alpha * (left @ right)
    return torch.addmm(start, left, right, beta=beta, alpha=alpha)
