"""Opening a model."""

from pathlib import Path

from dactylo.spelling.manifest import find_model
from dactylo.spelling.transcriber import Transcriber


def load(model: str | Path = "builtin", *, hand_model: str | Path | None = None) -> Transcriber:
    """Open a model folder, or the `builtin` model.

    `hand_model` is a MediaPipe `.task` file to track hands with, so that none is fetched.
    """
    return Transcriber(find_model(model), Path(hand_model) if hand_model else None)
