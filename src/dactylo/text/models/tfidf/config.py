"""The hyperparameters of the `tfidf` backbone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, PositiveInt

from dactylo.introspection import Stage
from dactylo.text.models.base import POOLING_WEIGHTS, Architecture, Backbone, BackboneRequest

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder


class TfIdfArchitecture(Architecture):
    """A low-rank linear model on hashed character n-grams."""

    fixed: ClassVar[tuple[str, ...]] = ("kind", "width")
    short_names: ClassVar[tuple[str, ...]] = ("tfidf",)
    batch_tokens: ClassVar[int] = 1024

    kind: Literal["tfidf"] = "tfidf"
    max_ngram: int = Field(5, ge=2, le=16, alias="longest")
    """The longest n-gram, in characters. The shortest has 2."""
    buckets: int = Field(2**17, ge=2, le=2**22)
    """The number of features that the n-grams are hashed into."""
    width: PositiveInt

    @classmethod
    def load_backbone(cls, request: BackboneRequest) -> Backbone:
        from dactylo.text.models.tfidf.model import tfidf_backbone

        return tfidf_backbone(request)

    def build_encoder(self) -> "Encoder":
        from dactylo.text.models.tfidf.model import TfIdfEncoder

        return TfIdfEncoder(self)

    def stages_of(self, width: int, pooling: str) -> Iterator[Stage]:
        yield Stage(f"TF-IDF of 2 to {self.max_ngram} characters", (self.buckets,), r"\.idf")
        yield Stage("Linear map", (width,), f"^encoder|{POOLING_WEIGHTS}")
