"""Records attention weights from any network, without a change to its code."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)


class AttentionRecorder(TorchFunctionMode):
    """Inside its `with`, `weights` gains a `[batch, heads, queries, keys]` for each attention."""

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
            # The kernel gives no weights, but mixing the rows of an identity matrix does.
            query, key, _, *rest = args
            identity = torch.eye(key.shape[-2]).to(key).expand(*key.shape[:-1], -1)
            self.weights.append(function(query, key, identity, *rest, **kwargs or {}))
        elif function in _SOFTMAXES and result.ndim == 4:
            self.weights.append(result)
        return result
