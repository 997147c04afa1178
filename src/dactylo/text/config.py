"""A text model's configuration: its `dactylo.json`, and a user's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

from dactylo.errors import DactyloError, arg
from dactylo.introspection import Stage, WeightShapes, count_parameters
from dactylo.modeldir import Manifest, ModelFolder, parse_by_kind
from dactylo.text.data.columns import Columns
from dactylo.text.decide import DecisionRule
from dactylo.text.models.base import Architecture
from dactylo.text.models.pretrained.config import CHECKPOINTS
from dactylo.text.models.registry import FAMILIES, names_taking_vectors

MIN_WINDOW = 8
POOLINGS = ("first", "mean", "last", "attention")


FINE_TUNING_EPOCHS = 3
SCRATCH_EPOCHS = 6


class ClassifierManifest(DecisionRule, Manifest):
    """The fields that a single model and an ensemble share."""

    task: Literal["text"] = "text"
    columns: Columns
    members: tuple[str, ...] = ()
    """The original names of an ensemble's models. `ModelFolder.member` finds each."""


class TextManifest(ClassifierManifest):
    """The manifest of a single model."""

    backbone: str
    window: int = Field(ge=MIN_WINDOW)
    """The most tokens in one window, which users set as `max_length`."""
    pooling: str
    architecture: Annotated[SerializeAsAny[Architecture], parse_by_kind(FAMILIES)]
    normalize: bool = False
    """Whether the pooled vector is scaled to unit length."""
    familiarity_quantiles: tuple[float, ...] = ()
    """Measured on held-out rows, to turn the graph's `similarity` into familiarity."""
    has_rare_words: bool = False
    """Whether its vocabulary may hold words that few of its texts share, and so are private."""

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

    backbone: str | None
    """None chooses one that can read the texts."""
    vectors: Path | None = None
    max_length: int | None = None
    pooling: str | None = None
    start: ModelFolder | None = None
    """A trained model to go on from, in place of the backbone."""
    always_fine_tune: bool = False
    """Whether to train on a small table as on a large one, to compare backbones on one split."""

    def check(self) -> None:
        """Raise an error that names the first option that cannot be used."""
        if self.vectors and self.backbone not in (vector_backbones := names_taking_vectors()):
            raise DactyloError(
                f"{self.backbone or 'The default backbone'} has its own embeddings. "
                f"{arg('vectors')} needs {arg('backbone', vector_backbones[0])}."
            )
        if (length := self.max_length) is not None and length < MIN_WINDOW:
            raise DactyloError(f"{arg('max_length')} is {length}. It must be {MIN_WINDOW} or more.")
        if self.pooling not in {None, *POOLINGS}:
            raise DactyloError(
                f"There is no {arg('pooling')} '{self.pooling}'. "
                f"Choose from: {', '.join(POOLINGS)}."
            )

    def start_manifest(self) -> TextManifest | None:
        """Check that the options can go on from `start`, and return its manifest."""
        if not (start := self.start):
            return None
        if start.read(ClassifierManifest).members:
            raise DactyloError(
                f"{start.path} is an ensemble. For {arg('from_model')}, name one of its members, "
                f"such as {start.member(0).path}."
            )
        manifest = start.read(TextManifest)
        start.require_weights()
        name = self.backbone or manifest.backbone
        differs = {
            "backbone": manifest.backbone not in {name, CHECKPOINTS.get(name), Path(name).name},
            "vectors": self.vectors is not None,
            "max_length": self.max_length not in {None, manifest.window},
            "pooling": self.pooling not in {None, manifest.pooling},
        }
        if option := next(filter(differs.get, differs), None):
            raise DactyloError(
                f"{arg('from_model')} keeps the model's own network. Leave out {arg(option)}."
            )
        return manifest
