"""The columns that `classify` adds to a table."""

from dataclasses import dataclass

import pyarrow as pa

from dactylo.tables.cells import Record
from dactylo.text.explain import format_explanation
from dactylo.text.results import Classification


def rounded(score: float | None) -> float | None:
    """Round a score for a table's cell."""
    return score and round(score, 4)


@dataclass(frozen=True)
class OutputColumns:
    """`prediction` and `confidence`, and then the optional columns."""

    top: int
    familiarity: bool
    explanation: bool

    def types(self) -> dict[str, pa.DataType]:
        types = {"prediction": pa.string(), "confidence": pa.float64()}
        for rank in range(1, self.top + 1):
            types |= {f"label_{rank}": pa.string(), f"score_{rank}": pa.float64()}
        types |= {"familiarity": pa.float64()} if self.familiarity else {}
        return types | ({"explanation": pa.string()} if self.explanation else {})

    def cells(self, result: Classification, prediction: str) -> Record:
        cells: Record = [prediction or None, rounded(result.confidence)]
        ranked = [cell for each in result.top for cell in (each.label, rounded(each.score))]
        cells += ranked or [None] * (2 * self.top)  # a blank text has no ranking
        cells += [rounded(result.familiarity)] if self.familiarity else []
        return cells + (
            [format_explanation(result.explanation) or None] if self.explanation else []
        )
