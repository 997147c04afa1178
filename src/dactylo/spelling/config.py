"""What a fingerspelling model's `dactylo.json` holds."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SerializeAsAny

from dactylo.introspection import Stage, WeightShapes, count_parameters
from dactylo.modeldir import Manifest, parse_by_kind
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.decoding.language import LANGUAGES
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.models.registry import FAMILIES

BUILTIN = Path(__file__).with_name("builtin")
"""The model folder that ships in the package."""


def _known_language(language: str) -> str:
    if language not in LANGUAGES:
        raise ValueError(f"this dactylo has no prior for {language!r}")
    return language


class SpellingManifest(Manifest):
    task: Literal["spelling"] = "spelling"
    architecture: Annotated[SerializeAsAny[Architecture], parse_by_kind(FAMILIES)]
    alphabet: str = Field(min_length=1)
    columns: tuple[str, ...]
    """The landmark columns that `model.onnx` takes, in order."""

    language: Annotated[str, AfterValidator(_known_language)] | None = None
    """The language prior that the model reads with, unless it is told otherwise."""

    @property
    def is_asl(self) -> bool:
        """False for an alphabet that was learned from photos, whose letters may have any shape."""
        return not self.training.get("own_alphabet")

    def diagram(self, shapes: WeightShapes) -> list[Stage]:
        """List the model's layers in the order that its input passes them."""
        return count_parameters(self.architecture.stages_of(Alphabet(self.alphabet)), shapes)
