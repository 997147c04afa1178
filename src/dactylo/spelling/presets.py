"""The fingerspelling models that can be trained, each with the settings that suit it."""

from dataclasses import dataclass, replace

from dactylo.errors import DactyloError
from dactylo.spelling.manifest import Architecture, CtcArchitecture, Seq2SeqArchitecture

WARM_UPS = {"double": 2.0, "tenfold": 10.0}
"""What each of the encoder-decoder's warm-up stages multiplies the rate by."""


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    epochs: int
    batch_size: int
    lr: float


PRESETS = {
    "small": Preset(
        CtcArchitecture(width=128, stages=2, heads=4, kernel=11, reach=96), 30, 16, 4e-3
    ),
    "large": Preset(
        CtcArchitecture(
            width=256, stages=7, heads=4, kernel=11, reach=96, body=True, drop_path=0.2
        ),
        100,
        64,
        2e-3,
    ),
    "seq2seq": Preset(Seq2SeqArchitecture(), 100, 64, 1e-3),
}
_WIDEST = 1536


def preset_named(name: str, width: int | None = None) -> Preset:
    """A preset, with its architecture at another width if one is given."""
    if name not in PRESETS:
        raise DactyloError(f"There is no preset '{name}'. Choose from: {', '.join(PRESETS)}.")
    preset = PRESETS[name]
    if width is None:
        return preset
    # Rotary positions pair a head's channels. The decoder's heads share a third of the width.
    unit = preset.architecture.heads * (2 if preset.architecture.kind == "ctc" else 6)
    if width % unit or not unit <= width <= _WIDEST:
        raise DactyloError(
            f"--width is {width}. For {name} it must be a multiple of {unit}, up to {_WIDEST:,}."
        )
    architecture = preset.architecture.model_copy(update={"width": width})
    return replace(preset, architecture=architecture)


def preset_of(architecture: Architecture) -> str:
    """The name of the preset that has this kind of network and reads the same landmarks."""
    return next(
        name
        for name, each in PRESETS.items()
        if (each.architecture.kind, each.architecture.body)
        == (architecture.kind, architecture.body)
    )


def adapting(architecture: Architecture) -> Preset:
    """The settings for training a finished model further."""
    return Preset(architecture, epochs=10, batch_size=16, lr=5e-4)
