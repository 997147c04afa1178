"""`load` and its typed variants: open a model for inference."""

from pathlib import Path
from typing import Literal, overload

from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.transcriber import Transcriber
from dactylo.text.classifier import Classifier


@overload
def load(
    model: Literal["builtin"] = ..., *, hand_model: str | Path | None = ...
) -> Transcriber: ...
@overload
def load(model: str | Path, *, hand_model: str | Path | None = ...) -> Transcriber | Classifier: ...
def load(
    model: str | Path = "builtin", *, hand_model: str | Path | None = None
) -> Transcriber | Classifier:
    """Open a model folder of either task, or the 'builtin' fingerspelling model.

    `hand_model` is a MediaPipe `.task` file to track hands with, so that none is fetched.
    """
    if find_model(model).read(Manifest).task == "text":
        return load_classifier(model)
    return load_transcriber(model, hand_model=hand_model)


def load_transcriber(
    model: str | Path = "builtin", *, hand_model: str | Path | None = None
) -> Transcriber:
    """Open a fingerspelling model, as `load` does. A text model is an error."""
    return Transcriber(find_model(model), Path(hand_model) if hand_model else None)


def load_classifier(model: str | Path) -> Classifier:
    """Open a text model, as `load` does. A fingerspelling model is an error."""
    return Classifier(find_model(model))


def find_model(model: str | Path) -> ModelFolder:
    """Return the folder at a path, or the packaged model's folder for the name 'builtin'."""
    return ModelFolder(BUILTIN if model == "builtin" else Path(model))
