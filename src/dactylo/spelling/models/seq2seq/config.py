"""The encoder-decoder's hyperparameters and preset."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from dactylo.introspection import Stage
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.landmarks import LIPS, POINTS
from dactylo.spelling.models.base import Architecture, Preset, SpellingRegularization, TorchClasses
from dactylo.spelling.models.seq2seq.decoder import Seq2SeqDecoder, Tokens
from dactylo.training.overrides import Count, Rate, Width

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


class Seq2SeqRegularization(SpellingRegularization):
    label_smoothing: Rate = 0.25


class Seq2SeqArchitecture(Architecture):
    """The size of an encoder-decoder, and the statistics that standardise its input."""

    title: ClassVar[str] = "an encoder-decoder"
    stable_slots: ClassVar[bool] = False
    fixed: ClassVar[tuple[str, ...]] = ("kind", "means", "deviations")

    kind: Literal["seq2seq"] = "seq2seq"
    width: PositiveInt = 384
    """The encoder's width."""
    encoder_blocks: Count = 4
    decoder_blocks: Count = 3
    heads: Count = 4
    frames: Width = 128
    """Every clip is padded or shrunk to this many frames."""
    positions: Width = Field(32, gt=1)
    """The decoder's maximum length, of which the end token takes one."""
    dropout: Rate = 0.3
    """Inside each feed-forward network."""
    attention_dropout: Rate = 0.2
    head_dropout: Rate = 0.1
    means: tuple[float, ...] = (0.0,) * len(SEQ2SEQ_COLUMNS)
    deviations: tuple[float, ...] = (1.0,) * len(SEQ2SEQ_COLUMNS)
    """Standard deviations. The model ignores a column that has 0, as it never varied."""

    @classmethod
    def presets(cls) -> dict[str, Preset]:
        unclipped = Seq2SeqRegularization(max_grad_norm=math.inf)
        return {
            "seq2seq": Preset(
                cls(),
                epochs=100,
                batch_size=64,
                lr=1e-3,
                regularization=unclipped,
                warm_up="double",
            )
        }

    @property
    def columns(self) -> tuple[str, ...]:
        return SEQ2SEQ_COLUMNS

    @property
    def decoder_width(self) -> int:
        return self.width * 2 // 3

    @property
    def width_multiple(self) -> int:
        return 6 * self.heads  # the decoder's heads split a third of the width evenly

    def summary(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude={"means", "deviations"})

    def why_unlearnable(self, phrase: str, frames: int) -> str | None:
        longest = self.positions - 1
        return f"with a phrase of over {longest} characters" if len(phrase) > longest else None

    def stages_of(self, alphabet: Alphabet) -> Iterator[Stage]:
        frames, text = (self.frames, self.width), (self.positions, self.decoder_width)
        yield Stage("Landmarks", ("frames", len(self.columns)))
        yield Stage("Resize and embed", frames, r"^encoder\.(embed|empty|positions)")
        yield Stage("Encoder block", frames, r"^encoder\.blocks", self.encoder_blocks)
        yield Stage("Narrow", (self.frames, self.decoder_width), r"^encoder")
        yield Stage("Attend to the characters so far", text, r"^decoder\.(char|positions|causal)")
        yield Stage("Attend to the frames", text, r"^decoder\.blocks", self.decoder_blocks)
        yield Stage("Head", (self.positions, Tokens(alphabet).size), r"^decoder")

    def decoder_class(self) -> type[Seq2SeqDecoder]:
        return Seq2SeqDecoder

    def torch_classes(self) -> TorchClasses:
        from dactylo.spelling.models.seq2seq.export import Seq2SeqGraph
        from dactylo.spelling.models.seq2seq.model import Seq2SeqModel
        from dactylo.spelling.models.seq2seq.task import Seq2SeqTask

        return TorchClasses(Seq2SeqModel, Seq2SeqTask, Seq2SeqGraph)
