"""A text classifier with scikit-learn's interface. It needs the `sklearn` extra."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dactylo.api.load import load_classifier
from dactylo.api.train import train_text
from dactylo.errors import DactyloError, require_extra
from dactylo.tables.cells import as_text, non_empty_cells
from dactylo.tables.memory import Rows, cells_of, read_grid
from dactylo.text.labels import are_measurements, guess_separator, label_key
from dactylo.training.config import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_DEVICE,
    DEFAULT_SEED,
    DEFAULT_VALID_SHARE,
)

require_extra("sklearn", "dactylo.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d  # noqa: E402


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gives each text one class. It trains by `dactylo.train_text`, and takes its settings.

    `X` is a list, an array, a Series or a frame, whose columns are joined. In `y`, None and NaN
    mark unlabelled texts. `descriptions` maps classes to what they mean. The model folder is kept
    only if `out` names one. A fitted estimator needs no folder, and can be pickled.

    After `fit`, `classes_` has the sorted classes, and `model_` the `dactylo.Classifier`.
    """

    def __init__(
        self,
        backbone: str | Path | None = None,
        *,
        descriptions: Mapping[Any, str] | None = None,
        max_length: int | None = None,
        pooling: str | None = None,
        valid_share: float = DEFAULT_VALID_SHARE,
        epochs: int | None = None,
        minutes: float | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        lr: float | None = None,
        overrides: Mapping[str, Any] | None = None,
        seed: int = DEFAULT_SEED,
        device: str = DEFAULT_DEVICE,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> None:
        self.backbone = backbone
        self.descriptions = descriptions
        self.max_length = max_length
        self.pooling = pooling
        self.valid_share = valid_share
        self.epochs = epochs
        self.minutes = minutes
        self.batch_size = batch_size
        self.lr = lr
        self.overrides = overrides
        self.seed = seed
        self.device = device
        self.out = out
        self.overwrite = overwrite

    def fit(self, X: Rows, y: Any) -> Self:  # noqa: N803
        """Train on texts and their classes."""
        texts, cells = _texts(X), list(cells_of(column_or_1d(y, dtype=object, warn=True)))
        if len(texts) != len(cells):
            raise DactyloError(f"X has {len(texts):,} texts, and y has {len(cells):,} labels.")
        known = [cell for cell in cells if as_text(cell).strip()]
        if len({isinstance(cell, str) for cell in known}) > 1:
            raise DactyloError("y mixes texts and numbers. Make its classes all of one kind.")
        check_classification_targets(np.array(known))
        self.classes_, counts = np.unique(known, return_counts=True)
        self.class_prior_ = counts / counts.sum()
        names = dict(zip(self.classes_.tolist(), _label_names(self.classes_), strict=True))
        options = self.get_params()
        described = {
            names[k]: text for k, text in (options.pop("descriptions") or {}).items() if k in names
        }
        with ExitStack() as stack:
            options["out"] = self.out or stack.enter_context(TemporaryDirectory())
            train_text(
                {"text": texts, "label": [names.get(cell) for cell in cells]},
                labels=dict.fromkeys(names.values(), "") | described if described else None,
                label_column="label",
                **options,
            )
            self.model_ = load_classifier(options["out"])
        self._names = list(names.values())
        return self

    def predict_proba(self, X: Rows) -> NDArray[np.float64]:  # noqa: N803
        """Return calibrated probabilities, `[texts, classes]`. A blank text gets the base rates."""
        return self._predict(X)[0]

    def predict(self, X: Rows) -> NDArray[Any]:  # noqa: N803
        """Return each text's class. Of two classes, the model's tuned threshold chooses one."""
        indices = self._predict(X)[1]
        return np.asarray(self.classes_[indices])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _predict(self, X: Rows) -> tuple[NDArray[np.float64], list[int]]:  # noqa: N803
        check_is_fitted(self, "model_")
        texts, index_of = _texts(X), {name: index for index, name in enumerate(self._names)}
        scores = np.tile(self.class_prior_, (len(texts), 1))
        indices = [int(self.class_prior_.argmax())] * len(texts)
        for row, result in enumerate(self.model_.classify_each(texts)):
            if result.label is not None:
                scores[row] = [result.scores.get(name, 0) for name in self._names]
                indices[row] = index_of[result.label]
        return scores, indices


def _texts(data: Rows) -> list[str]:
    return ["\n".join(non_empty_cells(row)) for row in read_grid(data).rows]


def _label_names(classes: NDArray[Any]) -> list[str]:
    """Name the classes for dactylo, which would merge `Spam` with `spam`, and split `a|b`."""
    names = [as_text(each).strip() for each in classes.tolist()]
    are_plain = len(set(map(label_key, names))) == len(names) and not guess_separator(names)
    return names if are_plain and not are_measurements(names) else list(map(str, range(len(names))))
