"""The optimizers (AdamW, Muon, and RAdam with Lookahead), and the EMA of the weights."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn, optim

from dactylo.training.devices import training_dtype

_LOOKAHEAD_STEPS = 5
_LOOKAHEAD_ALPHA = 0.5
"""How far the slow weights move towards the fast ones, every `_LOOKAHEAD_STEPS`."""

_MUON_MOMENTUM = 0.95
_MUON_UPDATE_RMS = 0.2
"""About that of AdamW's updates, so that both optimizers can use one learning rate."""
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


class JointOptimizer(optim.Optimizer):
    """Several optimizers as one, so that an overflow in any gradient skips all their updates.

    A `GradScaler` waits to see whether there was one, unless the optimizer has
    `_step_supports_amp_scaling`. Then it sets `found_inf`, and the update is skipped on the GPU.
    """

    def __init__(self, members: Sequence[optim.Optimizer]) -> None:
        self.members = members
        self._step_supports_amp_scaling = all(
            getattr(each, "_step_supports_amp_scaling", False) for each in members
        )

    @property
    def param_groups(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return [group for each in self.members for group in each.param_groups]

    def step(self, closure: Any = None) -> Any:
        for each in self.members:
            vars(each)["found_inf"] = getattr(self, "found_inf", None)
            each.step()

    def zero_grad(self, set_to_none: bool = True) -> None:
        for each in self.members:
            each.zero_grad(set_to_none)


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

    `torch.optim.Muon` always works in bfloat16, which most laptops' processors must emulate. It
    also takes one matrix at a time, where this takes all those of one shape as a batch.
    """

    _step_supports_amp_scaling = True
    found_inf: Tensor | None = None
    """1 if the step is to be skipped, and else 0."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        defaults = {"lr": lr, "momentum": _MUON_MOMENTUM, "weight_decay": weight_decay}
        super().__init__(matrices, defaults)
        self._dtype = training_dtype(self.param_groups[0]["params"][0].device)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                by_shape[matrix.shape].append(matrix)
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            for matrices in by_shape.values():
                self._update(matrices, group["lr"], group["momentum"], group["weight_decay"])

    def _update(self, matrices: list[Any], lr: float, beta: float, weight_decay: float) -> None:
        stored = [self.state[matrix]["momentum"] for matrix in matrices]
        momenta, grads = torch.stack(stored), torch.stack([matrix.grad for matrix in matrices])
        if self.found_inf is not None:  # a gradient that equals the momentum leaves it as it is
            grads = torch.where(self.found_inf.bool(), momenta, grads)
        torch._foreach_copy_(stored, momenta.lerp_(grads, 1 - beta).unbind())
        update = _orthogonalize(grads.lerp_(momenta, beta), self._dtype)
        scale = _MUON_UPDATE_RMS * max(update.shape[1:]) ** 0.5
        update = torch.stack(matrices).mul_(weight_decay).add_(update, alpha=scale)
        if self.found_inf is not None:
            update *= 1 - self.found_inf
        torch._foreach_add_(matrices, update.unbind(), alpha=-lr)


def _orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push every singular value of `[batch, rows, columns]` towards 1, by Newton-Schulz."""
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    x: Tensor = matrices.div_(norms.clamp(min=1e-7)).to(dtype)  # from here, float16 has the range
    is_tall, (a, b, c) = x.shape[1] > x.shape[2], _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x.mT.bmm(x) if is_tall else x.bmm(x.mT)  # the smaller of the two
        polynomial = _baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = _baddbmm(x, x, polynomial, beta=a) if is_tall else _baddbmm(x, polynomial, x, beta=a)
    return x


def _baddbmm(addend: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float = 1) -> Tensor:
    if addend.device.type == "xla":  # torch_xla runs some scaled products on the CPU
        return beta * addend + alpha * (left @ right)
    return torch.baddbmm(addend, left, right, beta=beta, alpha=alpha)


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
        if step % _UPDATE_INTERVAL or not self._parameters:
            return
        horizon = max(1, min(self._horizon, step * _MAX_HORIZON_SHARE))
        rate = min(1.0, _UPDATE_INTERVAL / horizon)  # 1 - decay
        current = {name: parameter.detach() for name, parameter in self._parameters.items()}
        averages = [self.weights.get(name, each).to(each.device) for name, each in current.items()]
        moved = torch._foreach_lerp(averages, list(current.values()), rate)
        self.weights = dict(zip(current, moved, strict=True))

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
