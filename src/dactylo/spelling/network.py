"""A finished model in torch: loading its network, and recording its attention."""

from typing import Any

import torch

from dactylo.errors import DactyloError
from dactylo.introspection import Attention
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.models.model import SpellingModel, build_model
from dactylo.training.checkpoint import load_weights


def load_model(folder: ModelFolder) -> SpellingModel[Any]:
    """Load a finished model's network, in evaluation mode."""
    manifest = folder.read(SpellingManifest)
    model = build_model(manifest.architecture, manifest.alphabet)
    load_weights(model, folder)
    return model


def attention_map(folder: ModelFolder, name: str, clip: Clip) -> Attention:
    """Record a model's attention over the first window of a preprocessed clip."""
    model = load_model(folder)
    is_cut, seconds = len(clip.frames) > MAX_WINDOW_FRAMES, MAX_WINDOW_FRAMES // FPS
    note = f"The clip is long, so only its first {seconds} s are drawn." if is_cut else ""
    columns = torch.from_numpy(clip.columns(model.architecture.columns)[None, :MAX_WINDOW_FRAMES])
    with torch.no_grad():
        text, frames, weights = model.attention(columns)
    if not text.strip():
        raise DactyloError("The model read no letter in this clip, so there is nothing to draw.")
    times = tuple(f"{frame / FPS:.1f} s" for frame in frames.tolist())
    rows = tuple(text.replace(" ", "␣"))
    return Attention(name, text.strip(), rows, times, weights.numpy(), note)
