"""Choosing a run's recipe from a user's arguments: a preset, and any model to start from."""

from dataclasses import replace
from typing import NamedTuple

from dactylo.errors import DactyloError, arg
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import BUILTIN, SpellingManifest
from dactylo.spelling.data.dataset import ClipSource
from dactylo.spelling.data.splits import KnownAlphabet, shows_letters
from dactylo.spelling.decoding.options import resolve_language
from dactylo.spelling.models.base import Architecture, Preset
from dactylo.spelling.models.registry import DEFAULT_PRESET, all_presets, get_preset
from dactylo.training.config import WARMUP_GROWTH
from dactylo.training.overrides import Overrides, check_overrides, refuse_overrides

_MAX_WIDTH = 1536
_FINE_TUNING_EPOCHS = 10
_FINE_TUNING_BATCH_SIZE = 16
_FINE_TUNING_LR = 5e-4
_NEW_ALPHABET_EPOCHS = 6
_NEW_ALPHABET_LR = 2e-3


class Recipe(NamedTuple):
    preset: Preset
    start: ModelFolder | None = None
    """The model to fine-tune."""
    known: KnownAlphabet | None = None
    """What the new model keeps of that one's alphabet."""


def choose_recipe(
    data: ClipSource,
    start: ModelFolder | None,
    name: str | None,
    width: int | None,
    warm_up: str | None,
    language: str | None,
    overrides: Overrides,
) -> Recipe:
    """Check the arguments of `train_spelling` that describe the model. `name` is the preset's."""
    preset, known = get_preset(name or DEFAULT_PRESET), None
    reshapes = overrides.keys() & preset.architecture.shape_names()
    if start:
        manifest, preset = start.read(SpellingManifest), _preset_for_fine_tuning(start, name, width)
        known = KnownAlphabet(manifest.alphabet, manifest.is_asl)
        start.weight_shapes()  # raises now, as reading the data may take long
    elif not (name or width or reshapes) and shows_letters(data):
        start, known = ModelFolder(BUILTIN), KnownAlphabet("", is_asl=False)
        preset = _new_alphabet_preset(start.read(SpellingManifest).architecture)
    subject = start.name if start else name or DEFAULT_PRESET
    configs = type(preset.architecture), type(preset.regularization)
    check_overrides(overrides, subject, *configs, is_trained=bool(start))
    preset = replace(
        preset,
        architecture=_with_width(preset.architecture.overridden(overrides), width, subject),
        regularization=preset.regularization.overridden(overrides),
    )
    if width is not None:
        refuse_overrides(overrides, ["width"], f"{arg('width')} is given too")
    if warm_up is not None:
        preset = _with_warm_up(preset, warm_up)
    if language is not None:
        preset = replace(preset, language=resolve_language(language, preset.architecture))
    return Recipe(preset, start, known)


def _with_width(architecture: Architecture, width: int | None, name: str) -> Architecture:
    """Change the width if one is given, and check that the heads can share it."""
    width, unit = architecture.width if width is None else width, architecture.width_multiple
    if width % unit or not unit <= width <= _MAX_WIDTH:
        raise DactyloError(
            f"{arg('width')} is {width}. "
            f"For {name} it must be a multiple of {unit}, up to {_MAX_WIDTH:,}."
        )
    return architecture.model_copy(update={"width": width})


def _with_warm_up(preset: Preset, warm_up: str) -> Preset:
    if preset.warm_up is None:
        names = " or ".join(name for name, each in all_presets().items() if each.warm_up)
        raise DactyloError(f"{arg('warm_up')} is for the {names} preset.")
    if warm_up not in WARMUP_GROWTH:
        choices = ", ".join(WARMUP_GROWTH)
        raise DactyloError(f"There is no {arg('warm_up')} '{warm_up}'. Choose from: {choices}.")
    return replace(preset, warm_up=warm_up)


def _preset_for_fine_tuning(start: ModelFolder, preset: str | None, width: int | None) -> Preset:
    """Return the preset that fine-tunes `start`, unless another architecture was asked for."""
    manifest = start.read(SpellingManifest)
    architecture = manifest.architecture
    if width is not None:
        raise DactyloError(
            f"{arg('from_model')} keeps the model's own width. Leave out {arg('width')}."
        )
    stored = preset_name_of(architecture)
    if preset is not None and preset_name_of(get_preset(preset).architecture) != stored:
        raise DactyloError(
            f"{arg('from_model')} keeps the architecture of {start.name}, which is {stored}, "
            f"not {preset}. Leave out {arg('preset')} to adapt it, or {arg('from_model')} to "
            f"train a new {preset} model."
        )
    return replace(_fine_tuning_preset(architecture), language=manifest.language)


def preset_name_of(architecture: Architecture) -> str:
    """Name the preset that a model came from: the first of its family with the same input."""
    presets = architecture.presets().items()
    return next(name for name, each in presets if each.architecture.columns == architecture.columns)


def _fine_tuning_preset(architecture: Architecture) -> Preset:
    """Return the preset for fine-tuning a model: its own, with fewer epochs and a lower rate."""
    preset = architecture.presets()[preset_name_of(architecture)]
    return replace(
        preset,
        architecture=architecture,
        epochs=_FINE_TUNING_EPOCHS,
        batch_size=_FINE_TUNING_BATCH_SIZE,
        lr=_FINE_TUNING_LR,
    )


def _new_alphabet_preset(architecture: Architecture) -> Preset:
    """Return the preset for fine-tuning a model whose letters must all be learned anew."""
    return replace(
        _fine_tuning_preset(architecture), epochs=_NEW_ALPHABET_EPOCHS, lr=_NEW_ALPHABET_LR
    )
