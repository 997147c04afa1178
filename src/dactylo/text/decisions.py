"""A model's decisions on a chunk of texts, as arrays, and as one `Classification` for each text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np
from numpy.typing import NDArray

from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.deciding import Decider
from dactylo.text.inference import Scorer
from dactylo.text.results import Classification, ScoredLabel

_BLANK = Classification(None, (), None, {})


@dataclass(frozen=True)
class Decisions:
    """A blank text is not scored, so all arrays but `has_text` have a row for the others only."""

    rule: DecisionRule
    texts: Sequence[str]
    has_text: NDArray[np.bool_]
    scores: Matrix
    """`[rows, labels]`."""
    chosen: NDArray[np.bool_]
    """`[rows, labels]`."""
    familiarity: Matrix | None
    """`[rows]`."""

    @classmethod
    def make(cls, scorer: Scorer, decider: Decider, texts: Sequence[str]) -> "Decisions":
        has_text = np.fromiter(map(bool, map(str.strip, texts)), bool, len(texts))
        scored = scorer.score(list(filter(str.strip, texts)))
        return cls(
            scorer.manifest, texts, has_text, scored.scores, decider(scored), scored.familiarity
        )

    def confidences(self) -> Matrix:
        return self.rule.confidences(self.scores, self.chosen)

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' label indices end to end, the likeliest first, and their counts."""
        rows, labels = self.chosen.nonzero()
        return labels[np.lexsort([-self.scores[rows, labels], rows])], self.chosen.sum(axis=1)

    def likeliest(self, top: int) -> tuple[np.ndarray, Matrix]:
        """Return the indices and the scores of each row's likeliest labels, both `[rows, top]`."""
        order = np.argsort(-self.scores, axis=1, kind="stable") if top else self.chosen.astype(int)
        return order[:, :top], np.take_along_axis(self.scores, order[:, :top], axis=1)

    def results(self, top: int) -> Iterator[Classification]:
        """Yield a result for each of `texts`, the blank ones included."""
        results = self._scored_results(top)
        return (next(results) if has_text else _BLANK for has_text in self.has_text.tolist())

    def _scored_results(self, top: int) -> Iterator[Classification]:
        names, (indices, counts) = self.rule.labels, self.given()
        given = map(names.__getitem__, indices.tolist())
        for count, confidence, scores, familiarity, likeliest in zip(
            counts.tolist(),
            self.confidences().tolist(),
            self.scores.tolist(),
            repeat(None) if self.familiarity is None else self.familiarity.tolist(),
            self.likeliest(top)[0].tolist(),
            strict=False,
        ):
            labels = tuple(islice(given, count))
            yield Classification(
                labels[0] if labels else None,
                labels,
                confidence,
                dict(zip(names, scores, strict=True)),
                familiarity=familiarity,
                top=tuple(ScoredLabel(names[index], scores[index]) for index in likeliest),
            )
