"""What comparing backbones gives back, and keeps in `comparison.json`."""

from dataclasses import dataclass, field
from typing import Any

from dactylo.bootstrap import Interval


@dataclass(frozen=True)
class Candidate:
    """One backbone's model, which is in the folder `name`."""

    name: str
    backbone: str
    score: float
    interval: Interval
    speed: float
    """In texts a second."""
    size: int
    """Of its graph, in bytes."""
    precision: str
    minutes: float
    """Spent on training."""


@dataclass(frozen=True)
class Comparison:
    data: str
    rows: int
    """Held out, and scored on."""
    measure: str
    """`f1` in a binary task, and else `macro_f1`."""
    guessed: float
    """The score of always guessing one label."""
    settings: dict[str, Any]
    fingerprint: str
    """Of the rows, so that a rerun on others is noticed."""
    models: tuple[Candidate, ...] = ()
    """The best first."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why each backbone that has no model failed."""
