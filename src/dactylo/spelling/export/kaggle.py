"""The files that go with a TFLite model: Kaggle's submission, or a description for an app."""

import io
import json
import zipfile

from dactylo.errors import DactyloError
from dactylo.spelling.alphabet import KAGGLE_ALPHABET, with_kaggle_first
from dactylo.spelling.config import SpellingManifest

MAX_MODEL_BYTES = 40_000_000


def output_alphabet(manifest: SpellingManifest) -> str:
    """What a TFLite file's output indexes: Kaggle's characters, then any others of the model's."""
    return with_kaggle_first(manifest.alphabet)


def check_alphabet(manifest: SpellingManifest) -> None:
    if others := output_alphabet(manifest)[len(KAGGLE_ALPHABET) :]:
        raise DactyloError(
            f"The model reads {others!r}, which Kaggle's alphabet lacks. Use --format tflite."
        )


def submission(model: bytes, manifest: SpellingManifest) -> bytes:
    if len(model) > MAX_MODEL_BYTES:
        raise DactyloError(
            f"The model has {len(model) / 1e6:.1f} MB, and Kaggle takes "
            f"{MAX_MODEL_BYTES / 1e6:.0f}. Use --precision fp16, or train a narrower one."
        )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("model.tflite", model)
        files.writestr("inference_args.json", json.dumps({"selected_columns": manifest.columns}))
    return archive.getvalue()


def description(manifest: SpellingManifest) -> str:
    known = {"selected_columns": manifest.columns, "alphabet": output_alphabet(manifest)}
    return json.dumps(known, indent=2) + "\n"
