"""The hyperparameters of Transformer-XL."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from dactylo.introspection import Stage
from dactylo.text.models.base import Architecture, Backbone, BackboneRequest, transformer_stages
from dactylo.training.overrides import Count, Rate, Width

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder


class TransformerXLArchitecture(Architecture):
    """The model of Dai et al. (2019). The defaults are a small one, to train from scratch."""

    fixed: ClassVar[tuple[str, ...]] = ("kind", "vocab_size", "cutoffs")
    short_names: ClassVar[tuple[str, ...]] = ("transformer-xl",)
    model_types: ClassVar[tuple[str, ...]] = ("transfo-xl",)

    kind: Literal["transformer-xl"] = "transformer-xl"
    vocab_size: PositiveInt = Field(alias="words")
    cutoffs: tuple[PositiveInt, ...]
    """The ids at which each rarer cluster of the adaptive embedding starts."""
    div_val: Count = Field(2, alias="shrink")
    """The factor by which each cluster's embeddings are narrower than the previous cluster's."""
    embedding_width: Width = 128
    width: Width = 128
    layers: Count = 2
    heads: Count = 4
    head_width: Width = 32
    ffn_width: Width = Field(512, alias="inner")
    mem_len: int = Field(32, ge=0, le=16_384, alias="memory")
    same_length: bool = True
    """Whether every token attends to exactly `mem_len` tokens, wherever it is in its segment."""
    clamp_len: int = Field(-1, alias="farthest")
    """Relative distances are clamped to this. Below 1, there is no limit."""
    pre_norm: bool = False
    epsilon: float = Field(1e-5, gt=0)
    dropout: Rate = 0.1

    @model_validator(mode="after")
    def _attends_to_something(self) -> Self:
        if self.same_length and not self.mem_len:
            raise ValueError("With same_length, memory should be at least 1")
        return self

    @classmethod
    def load_backbone(cls, request: BackboneRequest) -> Backbone:
        from dactylo.text.models.transformer_xl.model import xl_backbone, xl_from_folder

        if request.name in cls.short_names:
            return xl_backbone(request.texts, request.overrides)
        return xl_from_folder(Path(request.name), request.overrides)

    def build_encoder(self) -> "Encoder":
        from dactylo.text.models.transformer_xl.model import XLEncoder

        return XLEncoder(self)

    def stages_of(self, width: int, pooling: str) -> Iterator[Stage]:
        return transformer_stages(self.layers, width, pooling)
