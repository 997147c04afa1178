"""Loops, slices and masked selection, written so that they can be exported."""

from collections.abc import Callable

import torch
from torch import Tensor

State = tuple[Tensor, ...]


def while_loop(condition: Callable[..., Tensor], step: Callable[..., State], state: State) -> State:
    """Apply `step` to the state while `condition` holds. The state's shapes must not change."""
    if torch.compiler.is_exporting():
        # Otherwise dynamo treats every size as dynamic, and gives up after eight recompilations.
        with torch._dynamo.config.patch(
            assume_static_by_default=True, automatic_dynamic_shapes=False, recompile_limit=1000
        ):
            return tuple(torch.while_loop(condition, step, state))  # type: ignore[no-untyped-call]
    # Outside an export, `torch.while_loop` would first compile both functions.
    while condition(*state):
        state = step(*state)
    return state


def leading(x: Tensor, count: int, dim: int) -> Tensor:
    """Return the first `count` entries along `dim`, which must have at least that many."""
    # Or the exporter carries `min(count, size)` through every later shape, which slows it down.
    torch._check(count <= x.shape[dim])  # type: ignore[no-untyped-call]
    return x[(*[slice(None)] * dim, slice(count))]


def true_indices(keep: Tensor, ranks: Tensor) -> Tensor:
    """Return the indices `[..., n]` of chosen true values in `keep`, which is `[..., steps]`.

    `ranks` is `[..., n]`: 0 chooses the first true value, 1 the second, and so on. A rank past the
    last one returns the last step. Unlike boolean indexing, the result has a static shape.
    """
    true_counts = keep.to(ranks.dtype).cumsum(-1)
    indices = (true_counts[..., None, :] <= ranks[..., None]).to(ranks.dtype).sum(-1).long()
    return indices.clamp(max=keep.shape[-1] - 1)
