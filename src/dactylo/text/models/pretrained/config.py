"""The short names of pretrained backbones, and what a model folder stores of one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from dactylo.introspection import Stage
from dactylo.text.models.base import Architecture, Backbone, BackboneRequest, transformer_stages
from dactylo.training.overrides import Rate

if TYPE_CHECKING:
    from dactylo.text.models.model import Encoder

CHECKPOINTS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "minilm-multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert": "distilbert/distilbert-base-multilingual-cased",
    "bert": "google-bert/bert-base-multilingual-cased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "albert": "albert/albert-base-v1",
    "gpt2": "openai-community/gpt2",
    "gpt2-medium": "openai-community/gpt2-medium",
    "bart": "facebook/bart-base",
}
"""Each short name's model on the Hugging Face hub. A new checkpoint is one more line here."""

TESTED_TYPES = {"albert", "bart", "bert", "distilbert", "gpt2", "roberta", "xlm-roberta"}
"""These export, and heed the padding mask. Some others mix padding in, as FNet and ConvBERT do."""
_DEPTH_KEYS = ("num_hidden_layers", "n_layers", "n_layer", "encoder_layers", "num_layers")
"""What transformers' configurations call their number of layers."""


class PretrainedArchitecture(Architecture):
    """A model of the transformers library, with its whole configuration."""

    fixed: ClassVar[tuple[str, ...]] = ("kind", "config")
    short_names: ClassVar[tuple[str, ...]] = tuple(CHECKPOINTS)
    builds_vocabulary: ClassVar[bool] = False

    kind: Literal["pretrained"] = "pretrained"
    config: dict[str, Any]
    dropout: Rate | None = None
    """Replaces all the configuration's dropout rates, which each model type names differently."""

    @classmethod
    def load_backbone(cls, request: BackboneRequest) -> Backbone:
        from dactylo.text.models.pretrained.model import pretrained_backbone

        return pretrained_backbone(request)

    def build_encoder(self) -> "Encoder":
        from dactylo.text.models.pretrained.model import PretrainedEncoder

        return PretrainedEncoder.untrained(self)

    def stages_of(self, width: int, pooling: str) -> Iterator[Stage]:
        layers = next((self.config[key] for key in _DEPTH_KEYS if key in self.config), 1)
        return transformer_stages(layers, width, pooling)

    @property
    def is_encoder_decoder(self) -> bool:
        return bool(self.config.get("is_encoder_decoder"))

    @property
    def known_to_export(self) -> bool:
        return self.config["model_type"] in TESTED_TYPES

    @property
    def heeds_padding_mask(self) -> bool:
        return self.config["model_type"] in TESTED_TYPES
