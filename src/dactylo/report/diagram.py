"""A model's layers in the order that its input passes them, with their shapes."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from dactylo.spelling.manifest import CtcArchitecture, Seq2SeqArchitecture, SpellingManifest
from dactylo.text.architectures import Pretrained, TfIdf
from dactylo.text.manifest import TextManifest

Shapes = Mapping[str, tuple[int, ...]]

_LAYERS = ("num_hidden_layers", "n_layers", "n_layer", "encoder_layers", "num_layers")
"""What transformers' configurations call their depth."""


@dataclass(frozen=True)
class Stage:
    name: str
    output: tuple[str | int, ...]
    weights: str = ""
    """A pattern for the names of its weights. Each weight counts for the first stage that fits."""
    repeats: int = 1
    parameters: int = 0


def stages(manifest: TextManifest | SpellingManifest, shapes: Shapes) -> list[Stage]:
    if isinstance(manifest, TextManifest):
        plan = _text(manifest, shapes["centre"][0])
    elif isinstance(manifest.architecture, CtcArchitecture):
        plan = _ctc(manifest.architecture, len(manifest.alphabet) + 1)
    else:
        plan = _seq2seq(manifest.architecture, len(manifest.alphabet) + 3)
    left, counted = dict(shapes), []
    for stage in plan:
        own = [name for name in left if stage.weights and re.search(stage.weights, name)]
        counted.append(replace(stage, parameters=sum(math.prod(left.pop(name)) for name in own)))
    return counted


def _text(manifest: TextManifest, width: int) -> Iterator[Stage]:
    size, states = manifest.architecture, ("tokens", width)
    yield Stage(f"Text, in windows of up to {manifest.window:,} tokens", ("tokens",))
    if isinstance(size, TfIdf):
        yield Stage(f"TF-IDF of 2 to {size.longest} characters", (size.buckets,), r"\.idf")
        yield Stage("Linear map", (width,), r"^(encoder|pooling|centre|spread|query)")
    else:
        if isinstance(size, Pretrained):
            depth = next((size.config[key] for key in _LAYERS if key in size.config), 1)
        else:
            depth = size.layers
        yield Stage("Embeddings", states, r"embed|\.wte\.|\.wpe\.|\.words\.")
        yield Stage("Attention and feed-forward", states, r"^encoder", depth)
        yield Stage(f"Pooling: {manifest.pooling}", (width,), r"^(pooling|centre|spread|query)")
    yield Stage("Head", (len(manifest.labels),), r"^head")


def _ctc(size: CtcArchitecture, classes: int) -> Iterator[Stage]:
    states = ("steps", size.width)
    yield Stage("Landmarks, two frames a step", ("frames", len(size.columns)))
    yield Stage("Handshape stem", states, r"^(shape|stem)")
    yield Stage(
        "Add motion, lips and arms" if size.body else "Add motion", states, "^(motion|body)"
    )
    yield Stage("Convolution, attention, convolution", states, r"^(blocks|norm)", size.stages)
    yield Stage("Three heads, which vote", ("steps", classes), r"^heads")


def _seq2seq(size: Seq2SeqArchitecture, classes: int) -> Iterator[Stage]:
    narrow = size.width * 2 // 3
    frames, characters = (size.frames, size.width), (size.positions, narrow)
    yield Stage("Landmarks", ("frames", len(size.columns)))
    yield Stage("Resize and embed", frames, r"^encoder\.(embed|empty|positions)")
    yield Stage("Encoder block", frames, r"^encoder\.blocks", size.encoder_blocks)
    yield Stage("Narrow", (size.frames, narrow), r"^encoder")
    yield Stage("Attend to the characters so far", characters, r"^decoder\.(char|positions|causal)")
    yield Stage("Attend to the frames", characters, r"^decoder\.blocks", size.decoder_blocks)
    yield Stage("Head", (size.positions, classes), r"^decoder")
