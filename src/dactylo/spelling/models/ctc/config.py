"""The CTC family's hyperparameters and presets."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from dactylo.introspection import Stage
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.clip import fits_ctc
from dactylo.spelling.data.landmarks import COLUMNS, HAND_COLUMNS
from dactylo.spelling.models.base import Architecture, Preset, SpellingRegularization, TorchClasses
from dactylo.spelling.models.ctc.decoder import CtcDecoder
from dactylo.training.overrides import Count, Rate, Width


class CtcRegularization(SpellingRegularization):
    splice_share: float = Field(0, ge=0, le=1)
    """The share of each batch that is spliced into new phrases."""


class CtcArchitecture(Architecture):
    """The size of a CTC model. Each stage is convolution, attention, convolution."""

    title: ClassVar[str] = "a CTC model"
    stable_slots: ClassVar[bool] = True

    kind: Literal["ctc"] = "ctc"
    stages: Count
    heads: Count
    kernel_size: Count = Field(alias="kernel")
    attention_window: Width = Field(alias="reach")
    """How many steps attention sees to either side."""
    body: bool = False
    """Whether it also reads the lips and arms."""
    drop_path: Rate = 0
    """The stochastic depth rate of the last block. It rises linearly from the first."""
    dropout: Rate = 0.08
    """The share of the handshape's features that a clip goes without."""

    @field_validator("kernel_size")
    @classmethod
    def _is_odd(cls, size: int) -> int:
        if size % 2 == 0:
            raise ValueError("Input should be odd")
        return size

    @classmethod
    def presets(cls) -> dict[str, Preset]:
        small = cls(width=128, stages=2, heads=4, kernel_size=11, attention_window=96)
        large = small.model_copy(update={"width": 256, "stages": 7, "body": True, "drop_path": 0.2})
        light = CtcRegularization(augmentation="light")
        strong = CtcRegularization(augmentation="strong", splice_share=0.35)
        return {
            "small": Preset(small, epochs=30, batch_size=16, lr=4e-3, regularization=light),
            # It could memorise a corpus, so it is regularised more.
            "large": Preset(large, epochs=100, batch_size=64, lr=2e-3, regularization=strong),
        }

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS if self.body else HAND_COLUMNS

    @property
    def width_multiple(self) -> int:
        return 2 * self.heads  # RoPE pairs up each head's channels

    def why_unlearnable(self, phrase: str, frames: int) -> str | None:
        return None if fits_ctc(phrase, frames) else "too short for the phrase"

    def stages_of(self, alphabet: Alphabet) -> Iterator[Stage]:
        states = ("steps", self.width)
        motion = "Add motion, lips and arms" if self.body else "Add motion"
        yield Stage("Landmarks, two frames a step", ("frames", len(self.columns)))
        yield Stage("Handshape stem", states, r"^(shape|stem)")
        yield Stage(motion, states, r"^(motion|body)")
        yield Stage("Convolution, attention, convolution", states, r"^(blocks|norm)", self.stages)
        yield Stage("Three heads, which vote", ("steps", alphabet.num_classes), r"^heads")

    def decoder_class(self) -> type[CtcDecoder]:
        return CtcDecoder

    def torch_classes(self) -> TorchClasses:
        from dactylo.spelling.models.ctc.export import CtcGraph
        from dactylo.spelling.models.ctc.model import CtcModel
        from dactylo.spelling.models.ctc.task import CtcTask

        return TorchClasses(CtcModel, CtcTask, CtcGraph)
