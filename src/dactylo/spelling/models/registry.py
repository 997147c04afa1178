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

_FINE_TUNING_EPOCHS = 10
_FINE_TUNING_BATCH_SIZE = 16
_FINE_TUNING_LR = 5e-4
_NEW_ALPHABET_EPOCHS = 6
_NEW_ALPHABET_LR = 2e-3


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


def preset_name_of(architecture: Architecture) -> str:
    """Name the preset that a model came from: the first of its family with the same input."""
    presets = architecture.presets().items()
    return next(name for name, each in presets if each.architecture.columns == architecture.columns)


def fine_tuning_preset(architecture: Architecture) -> Preset:
    """Return the preset for fine-tuning a model: its own, with fewer epochs and a lower rate."""
    preset = architecture.presets()[preset_name_of(architecture)]
    return replace(
        preset,
        architecture=architecture,
        epochs=_FINE_TUNING_EPOCHS,
        batch_size=_FINE_TUNING_BATCH_SIZE,
        lr=_FINE_TUNING_LR,
    )


def new_alphabet_preset(architecture: Architecture) -> Preset:
    """Return the preset for fine-tuning a model whose letters must all be learned anew."""
    return replace(
        fine_tuning_preset(architecture), epochs=_NEW_ALPHABET_EPOCHS, lr=_NEW_ALPHABET_LR
    )
