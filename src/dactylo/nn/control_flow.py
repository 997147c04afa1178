"""Control flow in the forms that survive an export."""

from collections.abc import Callable

import torch
from torch import Tensor

State = tuple[Tensor, ...]


def while_loop(goes_on: Callable[..., Tensor], step: Callable[..., State], state: State) -> State:
    """Apply `step` to the state for as long as `goes_on`. Shapes must stay as they are."""
    if torch.compiler.is_exporting():
        # Or torch would take every size for one that varies, and give up after eight loops.
        with torch._dynamo.config.patch(
            assume_static_by_default=True, automatic_dynamic_shapes=False, recompile_limit=1000
        ):
            return tuple(torch.while_loop(goes_on, step, state))  # type: ignore[no-untyped-call]
    # Outside an export, torch's operator would first compile both functions.
    while goes_on(*state):
        state = step(*state)
    return state


def true_indices(keep: Tensor, ranks: Tensor) -> Tensor:
    """Where in `[..., steps]` the true values of `ranks` `[..., n]`, counted from 0, are.

    A rank past the last true value gives the last step. Unlike a mask, this has a known shape.
    """
    so_far = keep.to(ranks.dtype).cumsum(-1)
    places = (so_far[..., None, :] <= ranks[..., None]).to(ranks.dtype).sum(-1).long()
    return places.clamp(max=keep.shape[-1] - 1)
