"""The files that go with a TFLite model: Kaggle's submission, or a description for an app."""

import io
import json
import zipfile

from dactylo.errors import DactyloError, arg
from dactylo.spelling.alphabet import KAGGLE_ALPHABET, with_kaggle_first
from dactylo.spelling.config import SpellingManifest

MAX_MODEL_BYTES = 40_000_000


def output_alphabet(manifest: SpellingManifest) -> str:
    """Return a TFLite file's output classes: Kaggle's characters, then the model's others."""
    return with_kaggle_first(manifest.alphabet)


def check_alphabet(manifest: SpellingManifest) -> None:
    """Check that the model has no character outside Kaggle's alphabet."""
    if others := output_alphabet(manifest)[len(KAGGLE_ALPHABET) :]:
        raise DactyloError(
            f"The model reads {others!r}, which Kaggle's alphabet lacks. "
            f"Use {arg('format', 'tflite')}."
        )


def submission(model: bytes, manifest: SpellingManifest) -> bytes:
    """Zip a TFLite model as Kaggle's `submission.zip`."""
    if len(model) > MAX_MODEL_BYTES:
        raise DactyloError(
            f"The model has {len(model) / 1e6:.1f} MB, and Kaggle takes "
            f"{MAX_MODEL_BYTES / 1e6:.0f}. "
            f"Use {arg('precision', 'fp16')}, or train a narrower one."
        )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("model.tflite", model)
        files.writestr("inference_args.json", json.dumps({"selected_columns": manifest.columns}))
    return archive.getvalue()


def description(manifest: SpellingManifest) -> str:
    """Return JSON that tells an app a TFLite file's input columns and output alphabet."""
    fields = {"selected_columns": manifest.columns, "alphabet": output_alphabet(manifest)}
    return json.dumps(fields, indent=2) + "\n"
