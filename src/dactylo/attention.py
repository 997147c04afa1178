"""What a model attended to, in a form that knows no task."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Attention:
    """How much each row looked at each column. A row sums to 1."""

    model: str
    text: str
    """The text that went in, or that was read."""
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    """Tokens, or the frames' times in seconds."""
    weights: NDArray[np.float32]
    """`[layers, heads, rows, columns]`."""
