"""The table of fingerspelling families, and the presets that they offer."""

from dactylo.errors import DactyloError
from dactylo.spelling.models.base import Architecture, Preset
from dactylo.spelling.models.ctc.config import CtcArchitecture
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture

FAMILIES: dict[str, type[Architecture]] = {
    "ctc": CtcArchitecture,
    "seq2seq": Seq2SeqArchitecture,
}
"""Each family by the `kind` that its model folders store. A new family is one more line here."""

DEFAULT_PRESET = "small"


def all_presets() -> dict[str, Preset]:
    """Collect every family's presets, by name."""
    return {name: each for family in FAMILIES.values() for name, each in family.presets().items()}


def get_preset(name: str) -> Preset:
    if name not in (presets := all_presets()):
        raise DactyloError(f"There is no preset '{name}'. Choose from: {', '.join(presets)}.")
    return presets[name]
