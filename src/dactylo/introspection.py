"""Attention weights and layer diagrams, in the form that both tasks report them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dactylo.display import Displayable

WeightShapes = Mapping[str, tuple[int, ...]]
"""The shape of each tensor in a model's `model.safetensors`, by name."""


@dataclass(frozen=True)
class Attention(Displayable):
    """A model's attention weights for one input. Rows are queries, and each sums to 1."""

    model: str
    text: str
    """The input text, or the transcript of the input clip."""
    rows: tuple[str, ...]
    """The queries: tokens, or the transcript's characters."""
    columns: tuple[str, ...]
    """The keys: tokens, or the frames' times in seconds."""
    weights: NDArray[np.float32]
    """`[layers, heads, rows, columns]`."""
    note: str = ""
    """Which clip this is, and how much of a long input is left out."""


@dataclass(frozen=True)
class Stage:
    """One box in the diagram of a model's layers."""

    name: str
    output: tuple[str | int, ...]
    """The shape of its output. An axis of varying size is given by its name."""
    weights: str = ""
    """A regular expression that matches the names of its weights."""
    repeats: int = 1
    parameters: int = 0


def count_parameters(stages: Iterable[Stage], shapes: WeightShapes) -> list[Stage]:
    """Fill in each stage's `parameters`. A weight counts for the first stage that matches it."""
    remaining, counted = dict(shapes), []
    for stage in stages:
        names = [name for name in remaining if stage.weights and re.search(stage.weights, name)]
        parameters = sum(math.prod(remaining.pop(name)) for name in names)
        counted.append(replace(stage, parameters=parameters))
    return counted
