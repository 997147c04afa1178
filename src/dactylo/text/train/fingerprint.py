"""A fingerprint of the model that a text run starts from, so that only the same run resumes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from dactylo.errors import arg, logger
from dactylo.text.config import TextManifest
from dactylo.text.models.model import TextModel
from dactylo.text.train.plan import Plan
from dactylo.text.train.start import Start
from dactylo.training.results import short_hash

_VERSION_PREFIX = "2:"
"""Tells a current hash from one that dactylo 0.1.0 stored."""
FROZEN_SUFFIX = ":frozen"
"""Ends the fingerprint of a run that fits its head to the frozen backbone, and not by a probe."""
SAMPLED_MARK = ":sampled"
"""Is in the fingerprint of a run whose epochs are samples of imbalanced data."""
_LATER_FIELDS = {"members", "precision_curves", "normalize", "familiarity_quantiles"}
"""The manifest's fields that 0.1.0 did not hash."""
_SAMPLED_WEIGHTS = 4096
"""The number of values that are hashed from the start of each tensor."""


@dataclass(frozen=True)
class Origin:
    """Hashes of a model before its training."""

    current: str = ""
    """Covers only what stays the same on another machine, or with other library versions."""
    first_release: str = ""
    """The hash that 0.1.0 stored. It also covers random weights and transformers' version."""
    uses_transformers: bool = False

    @classmethod
    def of(cls, model: TextModel, manifest: TextManifest, vectors: Path | None) -> "Origin":
        parameters, architecture = list(model.encoder.parameters()), manifest.architecture
        choices = [manifest.backbone, manifest.window, manifest.pooling, manifest.labels]
        choices += [manifest.multi_label, vectors and vectors.stat().st_size]
        # Trainable weights need no hash: a checkpoint holds them, and their shapes are checked.
        frozen = (parameter for parameter in parameters if not parameter.requires_grad)
        return cls(
            _VERSION_PREFIX + _hash(ascii(choices), frozen),
            _hash(manifest.model_dump_json(exclude=_LATER_FIELDS), parameters),
            architecture.stores_library_version,
        )

    def extended(self, start: Start, plan: Plan) -> "Origin":
        """Also cover an earlier model, descriptions, unlabelled texts and sampling, if any."""
        unlabelled = plan.data.unlabelled if plan.fits_frozen else []
        extras = [start.weights_hash, plan.data.descriptions, unlabelled]
        suffix = f":{_hash(ascii(extras), [])}" * any(extras)
        suffix += SAMPLED_MARK * plan.samples + FROZEN_SUFFIX * plan.fits_frozen
        return Origin(self.current + suffix) if suffix else self

    def matches_fingerprint(self, data: str, stored: str) -> bool:
        """Check that a stored fingerprint, or its short hash, is of this model and this data.

        `data` is `TrainingData.fingerprint`.
        """
        known = {f"{data} {origin}" for origin in (self.current, self.first_release)}
        if stored in known | set(map(short_hash, known)):
            return True
        if (
            self.uses_transformers
            and stored.startswith(f"{data} ")
            and _VERSION_PREFIX not in stored
        ):
            logger.warning(
                "This run was begun by dactylo 0.1.0 on the same data, with another version of "
                f"transformers or another {arg('backbone')}, {arg('pooling')} or "
                f"{arg('max_length')}. Make sure that those three are as they were."
            )
            return True
        return False


def _hash(text: str, weights: Iterable[Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for tensor in weights:
        digest.update(tensor.detach().flatten()[:_SAMPLED_WEIGHTS].numpy().tobytes())
    return digest.hexdigest()
