"""Which texts a model has learned, so that no score or calibration is measured on them.

A folder records a short hash of each text. A hash can confirm a guess, so the record goes only
where the weights go, and never into a slim folder or a site.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.files import named_paths
from dactylo.modeldir import ModelFolder
from dactylo.tables.memory import TableSource
from dactylo.text.config import member_folders
from dactylo.text.data.examples import Example, label_matrix, match_label_spelling
from dactylo.text.data.splits import text_key
from dactylo.text.decide import PrecisionCurve, precision_curves
from dactylo.text.inference import Scorer

Hashes = NDArray[np.uint32]

_CHECKED_ROWS = 1000
_SUSPICIOUS_RATIO = 4
"""On new rows, a model does not make this many times fewer mistakes than in its validation."""


def _hashes(texts: Iterable[str] = ()) -> Hashes:
    """Hash texts to 32 bits. A chance match only keeps a row from being scored."""
    keys = (text_key(text).encode(errors="replace") for text in texts)
    return np.frombuffer(b"".join(hashlib.sha256(key).digest()[:4] for key in keys), "<u4")


@dataclass(frozen=True)
class SeenTexts:
    """What a model has seen, with its teacher and the models that it went on from."""

    learned: Hashes = field(default_factory=_hashes)
    held_out: Hashes = field(default_factory=_hashes)
    """The rows that were held out of its table, which the next model can be scored on too."""
    unrecorded: tuple[ModelFolder, ...] = ()
    """The models that may have learned other texts as well."""

    @classmethod
    def read(cls, *models: ModelFolder) -> Self:
        """Join the records of models or ensembles."""
        learned, held_out, unrecorded = [_hashes()], [_hashes()], []
        for folder in (member for model in models for member in member_folders(model)):
            try:
                record = load(folder.seen.read_bytes())
                learned.append(record["learned"])
                held_out.append(record["held_out"])
                is_complete = bool(record["is_complete"].all())
            except (FileNotFoundError, SafetensorError, KeyError):
                is_complete = False
            unrecorded += [] if is_complete else [folder]
        return cls(np.concatenate(learned), np.concatenate(held_out), tuple(unrecorded))

    def record(self, learned: Iterable[str], held_out: Iterable[str]) -> bytes:
        """Return the record of a model that also `learned` these texts."""
        tensors = {
            "learned": np.union1d(self.learned, _hashes(learned)),
            "held_out": np.unique(_hashes(held_out)),
            "is_complete": np.array([not self.unrecorded]),
        }
        return save(tensors)

    def has_learned(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Mark the texts that are known to have been learned, `[texts]`."""
        return _among(texts, self.learned)

    def are_new(self, examples: Sequence[Example]) -> NDArray[np.bool_]:
        """Mark the rows that are known not to have been learned, `[examples]`."""
        return ~self.has_learned([each.text for each in examples]) & (not self.unrecorded)

    def fair_split(
        self, train: Sequence[Example], valid: Sequence[Example], reuses: bool
    ) -> tuple[list[Example], list[Example]]:
        """Mend a table's split, so that every validation row is new.

        With `reuses`, the rows that were held out before are held out again, except where that
        would leave a label no row to train on.
        """
        examples = [*train, *valid]
        is_valid = np.arange(len(examples)) >= len(train)
        if reuses and (again := _among([each.text for each in examples], self.held_out)).any():
            kept = {
                label for each in compress(examples, ~is_valid & ~again) for label in each.labels
            }
            is_valid |= again & [kept.issuperset(each.labels) for each in examples]
        is_valid &= (is_new := self.are_new(examples))
        if examples and self.unrecorded:
            logger.info(
                f"{self.unrecorded[0].path} has no full record of the rows that it learned, so "
                f"none of these can give a fair score. For one, give {arg('valid')} new rows."
            )
        elif learned := int((~is_new).sum()):
            logger.info(
                f"The model has already learned {learned:,} of {pluralize(len(examples), 'row')}. "
                "Those are trained on, but give no score."
            )
        return list(compress(examples, ~is_valid)), list(compress(examples, is_valid))

    def new_rows(
        self, valid: Sequence[Example], source: TableSource, train: Sequence[Example] = ()
    ) -> list[Example]:
        """Return those of a user's `valid` rows that were not learned, and are not in `train`."""
        learned = np.concatenate([self.learned, _hashes(each.text for each in train)])
        new = list(compress(valid, ~_among([each.text for each in valid], learned)))
        remedy = "Give it labelled rows that are new, or leave it out."
        if not new:
            raise DactyloError(f"Every text in {arg('valid')} is also a training text. {remedy}")
        for folder in self.unrecorded:
            if sign := _sign_of_learning(folder, new, source):
                raise DactyloError(
                    f"{folder.path} seems to have learned the rows in {arg('valid')}: {sign}. "
                    + remedy
                )
        if left_out := len(valid) - len(new):
            logger.info(
                f"Left out {left_out:,} of {pluralize(len(valid), 'validation row')}, whose texts "
                "are also training texts."
            )
        return new


def _among(texts: Sequence[str], hashes: Hashes) -> NDArray[np.bool_]:
    return np.isin(_hashes(texts), hashes) if len(hashes) else np.zeros(len(texts), bool)


def _sign_of_learning(
    folder: ModelFolder, examples: Sequence[Example], source: TableSource
) -> str | None:
    """Say what shows that a model without a record has learned these rows, if anything does."""
    model = Scorer.load(folder)
    manifest, name = model.manifest, model.manifest.training.get("data")
    if any(path.resolve().name == name for path in named_paths(source)):
        return f"it was trained on a table named {name}"
    sample = list(match_label_spelling(examples[:: 1 + len(examples) // _CHECKED_ROWS], manifest))
    scores = np.concatenate(list(map(model, model.chunks(each.text for each in sample))))
    wrong, given = _mistakes(precision_curves(manifest, scores, label_matrix(manifest, sample)))
    own_wrong, own_given = _mistakes(manifest.precision_curves)
    # The two mistakes that are added and taken away keep a few rows' luck from deciding.
    if _SUSPICIOUS_RATIO * (wrong + 2) * own_given < (own_wrong - 2) * given:
        return (
            f"{wrong:,} of {given:,} labels that it gives them are wrong, against {own_wrong:,} of "
            f"{own_given:,} in its own validation"
        )
    return None


def _mistakes(curves: Sequence[PrecisionCurve]) -> tuple[int, int]:
    """Return how many labels were wrong, and how many were given."""
    given = sum(max(curve.given, default=0) for curve in curves)
    return given - sum(max(curve.right, default=0) for curve in curves), given
