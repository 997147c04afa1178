"""What a text model's `dactylo.json` holds."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

from dactylo.introspection import Stage, WeightShapes, count_parameters
from dactylo.modeldir import Manifest, ModelFolder, parse_by_kind
from dactylo.text.calibration import DecisionRule
from dactylo.text.data.columns import Columns
from dactylo.text.models.base import Architecture
from dactylo.text.models.registry import FAMILIES

MIN_WINDOW = 8


class ClassifierManifest(DecisionRule, Manifest):
    """What a single model and an ensemble share."""

    task: Literal["text"] = "text"
    columns: Columns
    members: tuple[str, ...] = ()
    """An ensemble's models, by the names that they had. `ModelFolder.member` finds each."""


class TextManifest(ClassifierManifest):
    """A single model."""

    backbone: str
    window: int = Field(ge=MIN_WINDOW)
    pooling: str
    architecture: Annotated[SerializeAsAny[Architecture], parse_by_kind(FAMILIES)]

    def diagram(self, shapes: WeightShapes) -> list[Stage]:
        """List the model's layers in the order that its input passes them."""
        stages = [
            Stage(f"Text, in windows of up to {self.window:,} tokens", ("tokens",)),
            *self.architecture.stages_of(shapes["centre"][0], self.pooling),
            Stage("Head", (len(self.labels),), r"^head"),
        ]
        return count_parameters(stages, shapes)


def member_folders(folder: ModelFolder) -> list[ModelFolder]:
    """An ensemble's models, or else the model itself."""
    members = folder.read(ClassifierManifest).members
    return [folder.member(place) for place in range(len(members))] or [folder]


POOLINGS = ("first", "mean", "last", "attention")


@dataclass(frozen=True)
class ModelOptions:
    """The model that a user asks for. None leaves a choice to the backbone."""

    backbone: str
    vectors: Path | None = None
    max_length: int | None = None
    pooling: str | None = None


_EPOCHS, _FEWEST_STEPS, _MOST_EPOCHS = 3, 300, 30


def default_epochs(steps_per_epoch: int, pretrained: bool) -> int:
    """Small tables get more."""
    epochs = _EPOCHS if pretrained else 2 * _EPOCHS
    return min(max(epochs, math.ceil(_FEWEST_STEPS / steps_per_epoch)), _MOST_EPOCHS)
