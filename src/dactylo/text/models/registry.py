"""The table of text families, which of them loads a backbone, and whether it can read the texts."""

from collections.abc import Sequence
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger
from dactylo.text.data.windows import clean_text
from dactylo.text.models.base import (
    Architecture,
    Backbone,
    BackboneRequest,
    Regularization,
    read_checkpoint_config,
)
from dactylo.text.models.pretrained.config import PretrainedArchitecture
from dactylo.text.models.scratch.config import ScratchArchitecture
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.text.models.tfidf.config import TfIdfArchitecture
from dactylo.text.models.transformer_xl.config import TransformerXLArchitecture
from dactylo.training.overrides import Overrides, check_overrides

FAMILIES: dict[str, type[Architecture]] = {
    "pretrained": PretrainedArchitecture,
    "scratch": ScratchArchitecture,
    "transformer-xl": TransformerXLArchitecture,
    "tfidf": TfIdfArchitecture,
    "student": StudentArchitecture,
}
"""Each family by the `kind` that its model folders store. A new family is one more line here."""

DEFAULT_BACKBONE = "minilm"
MULTILINGUAL_BACKBONE = "minilm-multilingual"

_SAMPLE_TEXTS = 500
_SAMPLE_CHARACTERS = 500
_MAX_FOREIGN_LETTERS = 0.005
"""The share of letters outside ASCII in English texts. Italian has 0.007, and German 0.013."""
_MIN_FOREIGN_LETTERS = 5
_MAX_UNKNOWN_SHARE = 0.5
_MAX_UNKNOWN_SHARE_OF_OWN_WORDS = 0.9
"""A vocabulary of a table's shared words leaves out much of even a table that it can learn."""
_MIN_TEXTS_OF_OWN_WORDS = 50


def short_names() -> dict[str, type[Architecture]]:
    """Map every backbone's short name to its family."""
    return {name: family for family in FAMILIES.values() for name in family.short_names}


def names_taking_vectors() -> list[str]:
    """List the backbones whose embeddings can start from a GloVe file."""
    return [name for name, family in short_names().items() if family.takes_vectors]


def normalize_backbone_name(backbone: str | Path) -> str:
    """Lower-case a short name. A name on the hub loses any `hf://`."""
    name = str(backbone).removeprefix("hf://")
    return name.lower() if name.lower() in short_names() else name


def backbone_files(name: str | None) -> list[Path]:
    """Return the files of a backbone that is a folder, and none for any other."""
    if not name or name in short_names() or not Path(name).is_dir():
        return []
    return list(Path(name).iterdir())


def choose_backbone(name: str | None, texts: Sequence[str]) -> str:
    """Return the backbone that a user named, or else the default one for these texts."""
    letters = [char for text in _sample(texts) for char in text if char.isalpha()]
    foreign = sum(not char.isascii() for char in letters)
    if foreign < max(_MIN_FOREIGN_LETTERS, _MAX_FOREIGN_LETTERS * len(letters)):
        return name or DEFAULT_BACKBONE
    if name is None:
        logger.info(f"These texts are not all English, so the backbone is {MULTILINGUAL_BACKBONE}.")
    elif name == DEFAULT_BACKBONE:
        logger.warning(
            f"These texts may not be English, which is all that {name} knows. "
            f"Leave out {arg('backbone')} to get one that knows other languages."
        )
    return name or MULTILINGUAL_BACKBONE


def check_readable(backbone: Backbone, texts: Sequence[str], remedy: str = "Use") -> None:
    """Refuse a backbone to which most of the texts' characters are in unknown tokens."""
    tokenizer, is_own = backbone.tokenizer, backbone.architecture.builds_vocabulary
    # Tokenizers name their unknown token in different ways, but give it to any Linear B letter.
    one, other = (tokenizer.encode(each, add_special_tokens=False).ids[-1:] for each in "𐀀𐀁")
    if one != other or (is_own and len(texts) < _MIN_TEXTS_OF_OWN_WORDS):
        return
    unknown = total = 0
    for encoding in tokenizer.encode_batch(_sample(texts), add_special_tokens=False):
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            unknown, total = unknown + (end - start) * (token in one), total + end - start
    if unknown > total * (_MAX_UNKNOWN_SHARE_OF_OWN_WORDS if is_own else _MAX_UNKNOWN_SHARE):
        other_name = "tfidf" if "multilingual" in backbone.name else MULTILINGUAL_BACKBONE
        raise DactyloError(
            f"{backbone.name} cannot read these texts: {unknown / total:.0%} of their characters "
            f"are in tokens that it does not know. {remedy} {arg('backbone', other_name)}."
        )


def _sample(texts: Sequence[str]) -> list[str]:
    spaced = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    return [clean_text(text[:_SAMPLE_CHARACTERS]) for text in spaced]


def load_backbone(
    name: str,
    texts: Sequence[str] = (),
    vectors: Path | None = None,
    num_labels: int = 2,
    is_small: bool = False,
    overrides: Overrides | None = None,
) -> Backbone:
    """Build or fetch the backbone that a user names. This imports torch."""
    return _family_of(name).load_backbone(
        BackboneRequest(name, texts, num_labels, vectors, is_small, overrides or {})
    )


def check_backbone_overrides(
    overrides: Overrides | None, name: str | None, trained: Architecture | None = None
) -> None:
    """Check the overrides against the backbone `name`, or against a `trained` model of it."""
    if not overrides:
        return
    name = name or DEFAULT_BACKBONE
    family = type(trained) if trained else _family_of(name)
    is_new = not trained and family.builds_vocabulary and name in family.short_names
    without = [] if is_new else ["word_dropout"]  # elsewhere, id 0 is not the unknown word
    check_overrides(overrides, name, family, Regularization, not is_new, without)


def _family_of(backbone: str) -> type[Architecture]:
    """Find the family for a short name or a checkpoint folder. The default is transformers."""
    if family := short_names().get(backbone):
        return family
    is_folder = Path(backbone).is_dir()
    model_type = read_checkpoint_config(backbone).get("model_type") if is_folder else None
    loaders = (family for family in FAMILIES.values() if model_type in family.model_types)
    return next(loaders, PretrainedArchitecture)
