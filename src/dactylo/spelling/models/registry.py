"""The table of fingerspelling families, and the presets that they offer."""

from dataclasses import replace

from dactylo.errors import DactyloError, arg
from dactylo.spelling.models.base import Architecture, Preset
from dactylo.spelling.models.ctc.config import CtcArchitecture
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture

FAMILIES: dict[str, type[Architecture]] = {
    "ctc": CtcArchitecture,
    "seq2seq": Seq2SeqArchitecture,
}
"""Each family by the `kind` that its model folders store. A new family is one more line here."""

DEFAULT_PRESET = "small"
MAX_WIDTH = 1536


def all_presets() -> dict[str, Preset]:
    """Collect every family's presets, by name."""
    return {name: each for family in FAMILIES.values() for name, each in family.presets().items()}


def get_preset(name: str, width: int | None = None) -> Preset:
    """Look up a preset, and change its width if one is given."""
    if name not in (presets := all_presets()):
        raise DactyloError(f"There is no preset '{name}'. Choose from: {', '.join(presets)}.")
    preset = presets[name]
    if width is None:
        return preset
    unit = preset.architecture.width_multiple
    if width % unit or not unit <= width <= MAX_WIDTH:
        raise DactyloError(
            f"{arg('width')} is {width}. "
            f"For {name} it must be a multiple of {unit}, up to {MAX_WIDTH:,}."
        )
    return replace(preset, architecture=preset.architecture.model_copy(update={"width": width}))
