"""What a fingerspelling model's `dactylo.json` holds."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.landmarks import COLUMNS, HAND_COLUMNS, LIPS, POINTS

BUILTIN = Path(__file__).with_name("builtin")

SEQ2SEQ_COLUMNS = tuple(
    f"{axis}_{part}_{point}"
    for part, points in (
        ("left_hand", range(POINTS)),
        ("right_hand", range(POINTS)),
        ("face", LIPS),
    )
    for axis in "xy"
    for point in points
)


class CtcArchitecture(BaseModel):
    """The size of a CTC model. Each stage is convolution, attention, convolution."""

    model_config = ConfigDict(frozen=True)

    steady: ClassVar[bool] = True
    """Whether readers keep each hand in one place for it, whatever its label."""

    kind: Literal["ctc"] = "ctc"
    width: PositiveInt
    stages: PositiveInt
    heads: PositiveInt
    kernel: PositiveInt
    reach: PositiveInt
    """How many steps attention sees to either side."""
    body: bool = False
    """Whether it also reads lips and arms."""
    drop_path: float = Field(0, ge=0, lt=1)
    """The chance that training leaves the last block out for a clip. Earlier ones have less."""

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS if self.body else HAND_COLUMNS


class Seq2SeqArchitecture(BaseModel):
    """The size of an encoder-decoder, and the statistics that it standardises its input by."""

    model_config = ConfigDict(frozen=True)

    steady: ClassVar[bool] = False

    kind: Literal["seq2seq"] = "seq2seq"
    width: PositiveInt = 384
    """The encoder's. The decoder has two thirds of it."""
    encoder_blocks: PositiveInt = 4
    decoder_blocks: PositiveInt = 3
    heads: PositiveInt = 4
    frames: PositiveInt = 128
    positions: PositiveInt = 32
    """The decoder's, of which the end token takes one."""
    means: tuple[float, ...] = (0.0,) * len(SEQ2SEQ_COLUMNS)
    deviations: tuple[float, ...] = (1.0,) * len(SEQ2SEQ_COLUMNS)
    """0 for a column that never varied in training, which the model then ignores."""

    @property
    def body(self) -> bool:
        return True

    @property
    def columns(self) -> tuple[str, ...]:
        return SEQ2SEQ_COLUMNS


Architecture = CtcArchitecture | Seq2SeqArchitecture


class SpellingManifest(Manifest):
    task: Literal["spelling"] = "spelling"
    architecture: Architecture = Field(discriminator="kind")
    alphabet: str = Field(min_length=1)
    columns: tuple[str, ...]


def find_model(model: str | Path) -> ModelFolder:
    """A model folder by its path, or the one in the package by the name `builtin`."""
    return ModelFolder(BUILTIN if model == "builtin" else Path(model))
