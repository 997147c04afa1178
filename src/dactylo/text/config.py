"""A text model's configuration: its `dactylo.json`, and a user's options."""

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
from dactylo.text.precision import PrecisionCurve

MIN_WINDOW = 8
POOLINGS = ("first", "mean", "last", "attention")


class ClassifierManifest(DecisionRule, Manifest):
    """The fields that a single model and an ensemble share."""

    task: Literal["text"] = "text"
    columns: Columns
    members: tuple[str, ...] = ()
    """The original names of an ensemble's models. `ModelFolder.member` finds each."""
    precision_curves: tuple[PrecisionCurve, ...] = ()
    """Measured on held-out rows, for `target_precision`."""


class TextManifest(ClassifierManifest):
    """The manifest of a single model.

    Its JSON feeds a fingerprint (see `train/fingerprint.py`), so the order and the stored names
    of its fields, including the inherited ones, must not change.
    """

    backbone: str
    window: int = Field(ge=MIN_WINDOW)
    """The most tokens in one window, which users set as `max_length`."""
    pooling: str
    architecture: Annotated[SerializeAsAny[Architecture], parse_by_kind(FAMILIES)]
    normalize: bool = False
    """Whether the pooled vector is scaled to unit length."""
    familiarity_quantiles: tuple[float, ...] = ()
    """Measured on held-out rows, to turn the graph's `similarity` into familiarity."""

    def diagram(self, shapes: WeightShapes) -> list[Stage]:
        """List the model's layers in the order that its input passes them."""
        width = shapes["centre"][0]
        stages = [
            Stage(f"Text, in windows of up to {self.window:,} tokens", ("tokens",)),
            *self.architecture.stages_of(width, self.pooling),
            Stage("Head", (len(self.labels),), r"^head"),
        ]
        return count_parameters(stages, shapes)


def member_folders(folder: ModelFolder) -> list[ModelFolder]:
    """Return the folders of an ensemble's members, or just `folder` for a single model."""
    members = folder.read(ClassifierManifest).members
    return [folder.member(index) for index in range(len(members))] or [folder]


@dataclass(frozen=True)
class ModelOptions:
    """The model that a user asks for. None means the backbone's default."""

    backbone: str
    vectors: Path | None = None
    max_length: int | None = None
    pooling: str | None = None
    start: ModelFolder | None = None
    """A trained model to go on from, in place of the backbone."""
    always_fine_tune: bool = False
    """Whether to train on a small table as on a large one, to compare backbones on one split."""
