"""Optimizers for networks that are trained from scratch."""

from collections.abc import Collection

from torch import nn, optim


def muon_and_adamw(
    model: nn.Module, hidden: Collection[nn.Module], lr: float
) -> list[optim.Optimizer]:
    """Muon for the dense layers inside `hidden`, and AdamW for every other parameter."""
    matrices = [
        layer.weight for part in hidden for layer in part.modules() if isinstance(layer, nn.Linear)
    ]
    taken = set(matrices)
    others = [parameter for parameter in model.parameters() if parameter not in taken]
    return [
        optim.Muon(matrices, lr, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        optim.AdamW(others, lr, weight_decay=0, fused=True),
    ]
