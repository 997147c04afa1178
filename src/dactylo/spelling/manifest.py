"""What a fingerspelling model's `dactylo.json` holds."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.landmarks import HAND_COLUMNS

BUILTIN = Path(__file__).with_name("builtin")


class CtcArchitecture(BaseModel):
    """The size of a CTC model. Each stage is convolution, attention, convolution."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["ctc"] = "ctc"
    width: PositiveInt
    stages: PositiveInt
    heads: PositiveInt
    kernel: PositiveInt
    reach: PositiveInt
    """How many steps attention sees to either side."""


PRESETS = {"small": CtcArchitecture(width=128, stages=2, heads=4, kernel=11, reach=96)}


class SpellingManifest(Manifest):
    task: Literal["spelling"] = "spelling"
    architecture: CtcArchitecture
    alphabet: str = Field(min_length=1)
    columns: tuple[str, ...] = HAND_COLUMNS


def find_model(model: str | Path) -> ModelFolder:
    """A model folder by its path, or the one in the package by the name `builtin`."""
    return ModelFolder(BUILTIN if model == "builtin" else Path(model))
