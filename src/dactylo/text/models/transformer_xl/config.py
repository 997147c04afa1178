"""The hyperparameters of Transformer-XL."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from dactylo.introspection import Stage
from dactylo.text.models.base import Architecture, Backbone, BackboneRequest, transformer_stages

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder


class TransformerXLArchitecture(Architecture):
    """The model of Dai et al. (2019). The defaults are a small one, to train from scratch."""

    short_names: ClassVar[tuple[str, ...]] = ("transformer-xl",)
    model_types: ClassVar[tuple[str, ...]] = ("transfo-xl",)

    kind: Literal["transformer-xl"] = "transformer-xl"
    vocab_size: PositiveInt = Field(alias="words")
    cutoffs: tuple[PositiveInt, ...]
    """The ids at which each rarer cluster of the adaptive embedding starts."""
    div_val: PositiveInt = Field(2, alias="shrink")
    """The factor by which each cluster's embeddings are narrower than the previous cluster's."""
    embedding_width: PositiveInt = 128
    width: PositiveInt = 128
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    head_width: PositiveInt = 32
    ffn_width: PositiveInt = Field(512, alias="inner")
    mem_len: NonNegativeInt = Field(32, alias="memory")
    same_length: bool = True
    """Whether every token attends to exactly `mem_len` tokens, wherever it is in its segment."""
    clamp_len: int = Field(-1, alias="farthest")
    """Relative distances are clamped to this. Below 1, there is no limit."""
    pre_norm: bool = False
    epsilon: float = 1e-5
    dropout: float = 0.1

    @classmethod
    def load_backbone(cls, request: BackboneRequest) -> Backbone:
        from dactylo.text.models.transformer_xl.model import xl_backbone, xl_from_folder

        is_new = request.name in cls.short_names
        return xl_backbone(request.texts) if is_new else xl_from_folder(Path(request.name))

    def build_encoder(self) -> "Encoder":
        from dactylo.text.models.transformer_xl.model import XLEncoder

        return XLEncoder(self)

    def stages_of(self, width: int, pooling: str) -> Iterator[Stage]:
        return transformer_stages(self.layers, width, pooling)
