"""A hook that records any network's attention weights, without changing its code."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)


class AttentionRecorder(TorchFunctionMode):
    """A context manager that records every attention computed inside it.

    Each one appends a tensor `[batch, heads, queries, keys]` to `weights`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[Tensor] = []

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **kwargs or {})
        if function is F.scaled_dot_product_attention:
            # The fused kernel hides its weights. Identity values make it return them.
            query, key, _, *rest = args
            identity = torch.eye(key.shape[-2]).to(key).expand(*key.shape[:-1], -1)
            self.weights.append(function(query, key, identity, *rest, **kwargs or {}))
        elif function in _SOFTMAXES and result.ndim == 4:
            self.weights.append(result)
        return result
