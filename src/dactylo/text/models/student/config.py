"""The hyperparameters of a student's network."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import PositiveInt

from dactylo.introspection import Stage
from dactylo.text.models.base import POOLING_WEIGHTS, Architecture
from dactylo.training.overrides import Rate, Width

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder


class StudentArchitecture(Architecture):
    """Token embeddings and one convolution over three tokens, pooled by mean and maximum."""

    builds_vocabulary: ClassVar[bool] = False
    batch_tokens: ClassVar[int] = 2048

    kind: Literal["student"] = "student"
    vocab_size: PositiveInt
    embedding_width: Width = 128
    channels: Width = 256
    dropout: Rate = 0.1

    def build_encoder(self) -> "Encoder":
        from dactylo.text.models.student.model import StudentEncoder

        return StudentEncoder(self)

    def stages_of(self, width: int, pooling: str) -> Iterator[Stage]:
        yield Stage("Embeddings", ("tokens", self.embedding_width), r"embeddings")
        yield Stage("Convolution over 3 tokens", ("tokens", self.channels), r"^encoder")
        yield Stage("Pooling: mean and maximum", (width,), POOLING_WEIGHTS)
