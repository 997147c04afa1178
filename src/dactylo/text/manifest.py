"""What a text model's `dactylo.json` holds."""

from typing import Literal

from pydantic import Field

from dactylo.modeldir import Manifest
from dactylo.text.architectures import Architecture
from dactylo.text.columns import Columns
from dactylo.text.decision import Decision

SHORTEST_WINDOW = 8


class TextManifest(Decision, Manifest):
    task: Literal["text"] = "text"
    columns: Columns
    backbone: str
    window: int = Field(ge=SHORTEST_WINDOW)
    pooling: str
    architecture: Architecture
