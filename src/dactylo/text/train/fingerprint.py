"""Recognises the model that a text run started from, so that only the same run is resumed."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from dactylo.errors import logger
from dactylo.text.config import TextManifest
from dactylo.text.models.model import TextModel
from dactylo.training.results import short_hash

_MARK = "2:"
_SAMPLED_WEIGHTS = 4096


@dataclass(frozen=True)
class Origin:
    """Hashes of a model before its training."""

    current: str = ""
    """Of what stays the same on another machine, and with other versions of the libraries."""
    first_release: str = ""
    """What 0.1.0 stored. It covers random weights too, and transformers' version."""
    uses_transformers: bool = False

    @classmethod
    def of(cls, model: TextModel, manifest: TextManifest, vectors: Path | None) -> "Origin":
        parameters, architecture = list(model.encoder.parameters()), manifest.architecture
        choices = [manifest.backbone, manifest.window, manifest.pooling, manifest.labels]
        choices += [manifest.multi_label, vectors and vectors.stat().st_size]
        # A checkpoint holds every other weight, and its shapes are checked.
        frozen = (each for each in parameters if not each.requires_grad)
        return cls(
            _MARK + _hash(ascii(choices), frozen),
            _hash(manifest.model_dump_json(exclude={"members"}), parameters),
            architecture.stores_library_version,
        )

    def matches_fingerprint(self, data: str, stored: str) -> bool:
        """Whether a stored fingerprint, or its digest, is of this model and the hash `data`."""
        known = {f"{data} {origin}" for origin in (self.current, self.first_release)}
        if stored in known | set(map(short_hash, known)):
            return True
        if self.uses_transformers and stored.startswith(f"{data} ") and _MARK not in stored:
            logger.warning(
                "This run was begun by dactylo 0.1.0 on the same data, with another version of "
                "transformers or another --backbone, --pooling or --max-length. "
                "Make sure that those three are as they were."
            )
            return True
        return False


def _hash(text: str, weights: Iterable[Tensor]) -> str:
    result = hashlib.sha256(text.encode())
    for each in weights:
        result.update(each.detach().flatten()[:_SAMPLED_WEIGHTS].numpy().tobytes())
    return result.hexdigest()
