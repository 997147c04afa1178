"""The table of text families, and which of them loads the backbone that a user names."""

from collections.abc import Sequence
from pathlib import Path

from dactylo.text.models.base import Architecture, Backbone, BackboneRequest, read_checkpoint_config
from dactylo.text.models.pretrained.config import PretrainedArchitecture
from dactylo.text.models.scratch.config import ScratchArchitecture
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.text.models.tfidf.config import TfIdfArchitecture
from dactylo.text.models.transformer_xl.config import TransformerXLArchitecture

FAMILIES: dict[str, type[Architecture]] = {
    "pretrained": PretrainedArchitecture,
    "scratch": ScratchArchitecture,
    "transformer-xl": TransformerXLArchitecture,
    "tfidf": TfIdfArchitecture,
    "student": StudentArchitecture,
}
"""Each family by the `kind` that its model folders store. A new family is one more line here."""

DEFAULT_BACKBONE = "minilm"


def short_names() -> dict[str, type[Architecture]]:
    """Map every backbone's short name to its family."""
    return {name: family for family in FAMILIES.values() for name in family.short_names}


def names_taking_vectors() -> list[str]:
    """List the backbones whose embeddings can start from a GloVe file."""
    return [name for name, family in short_names().items() if family.takes_vectors]


def normalize_backbone_name(backbone: str | Path) -> str:
    """Lower-case a short name. A name on the hub or a folder stays as it is."""
    name = str(backbone)
    return name.lower() if name.lower() in short_names() else name


def backbone_files(name: str) -> list[Path]:
    """Return the files of a backbone that is a folder, and none for any other."""
    return list(Path(name).iterdir()) if name not in short_names() and Path(name).is_dir() else []


def load_backbone(
    name: str, texts: Sequence[str] = (), vectors: Path | None = None, num_labels: int = 2
) -> Backbone:
    """Build or fetch the backbone that a user names. This imports torch."""
    return _family_of(name).load_backbone(BackboneRequest(name, texts, num_labels, vectors))


def _family_of(backbone: str) -> type[Architecture]:
    """Find the family for a short name or a checkpoint folder. The default is transformers."""
    if family := short_names().get(backbone):
        return family
    is_folder = Path(backbone).is_dir()
    model_type = read_checkpoint_config(backbone).get("model_type") if is_folder else None
    loaders = (family for family in FAMILIES.values() if model_type in family.model_types)
    return next(loaders, PretrainedArchitecture)
