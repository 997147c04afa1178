"""The hyperparameters of the `scratch` backbone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, PositiveInt

from dactylo.introspection import Stage
from dactylo.text.models.base import Architecture, Backbone, BackboneRequest, transformer_stages
from dactylo.training.overrides import Count, Rate, Width

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder


class ScratchArchitecture(Architecture):
    """The transformer encoder of Vaswani et al. (2017)."""

    short_names: ClassVar[tuple[str, ...]] = ("scratch",)
    takes_vectors: ClassVar[bool] = True

    kind: Literal["scratch"] = "scratch"
    vocab_size: PositiveInt = Field(alias="words")
    width: Width = 300
    layers: Count = 1
    heads: Count = 10
    head_width: Width = 64
    ffn_width: Width = Field(512, alias="inner")
    dropout: Rate = 0.1

    @classmethod
    def load_backbone(cls, request: BackboneRequest) -> Backbone:
        from dactylo.text.models.scratch.model import scratch_backbone

        return scratch_backbone(request)

    def build_encoder(self) -> "Encoder":
        from dactylo.text.models.scratch.model import ScratchEncoder

        return ScratchEncoder(self)

    def stages_of(self, width: int, pooling: str) -> Iterator[Stage]:
        return transformer_stages(self.layers, width, pooling)
