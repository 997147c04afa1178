"""What a text model's `dactylo.json` holds."""

from typing import Literal

from pydantic import Field

from dactylo.modeldir import Manifest, ModelFolder
from dactylo.text.architectures import Architecture
from dactylo.text.columns import Columns
from dactylo.text.decision import Decision

SHORTEST_WINDOW = 8


class ClassifierManifest(Decision, Manifest):
    """What a single model and an ensemble share."""

    task: Literal["text"] = "text"
    columns: Columns
    members: tuple[str, ...] = ()
    """An ensemble's models, by the names that they had. `ModelFolder.member` finds each."""


class TextManifest(ClassifierManifest):
    """A single model."""

    backbone: str
    window: int = Field(ge=SHORTEST_WINDOW)
    pooling: str
    architecture: Architecture


def member_folders(folder: ModelFolder) -> list[ModelFolder]:
    """An ensemble's models, or else the model itself."""
    members = folder.read(ClassifierManifest).members
    return [folder.member(place) for place in range(len(members))] or [folder]
