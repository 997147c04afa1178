"""The columns that `classify` adds to a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dactylo.tables.blocks import Block
from dactylo.text.decisions import Decisions
from dactylo.text.explain import format_explanation
from dactylo.text.results import Classification

SCORE_DIGITS = 4
RESULT_TYPES = {"prediction": pa.string(), "confidence": pa.float64()}
"""The columns that every output has."""


@dataclass(frozen=True)
class OutputColumns:
    """`prediction` and `confidence`, and then the optional columns."""

    top: int
    familiarity: bool
    explanation: bool

    def types(self) -> dict[str, pa.DataType]:
        types = dict(RESULT_TYPES)
        for rank in range(1, self.top + 1):
            types |= {f"label_{rank}": pa.string(), f"score_{rank}": pa.float64()}
        types |= {"familiarity": pa.float64()} if self.familiarity else {}
        return types | ({"explanation": pa.string()} if self.explanation else {})

    def block(self, decisions: Decisions, explained: Sequence[Classification]) -> Block:
        """Return the columns for a chunk. Only `explanation` needs its results, as `explained`."""
        names = pa.array(decisions.rule.labels)
        columns = [_predictions(decisions, names), _rounded(decisions.confidences())]
        for labels, scores in zip(*(each.T for each in decisions.likeliest(self.top)), strict=True):
            columns += [names.take(labels), _rounded(scores)]
        if self.familiarity:
            assert decisions.familiarity is not None
            columns.append(_rounded(decisions.familiarity))
        rows = pa.array(decisions.has_text.cumsum() - 1, mask=~decisions.has_text)
        block: Block = [column.take(rows) for column in columns]  # a blank text gets nulls
        if self.explanation:
            block.append([format_explanation(each.explanation) or None for each in explained])
        return block


def _predictions(decisions: Decisions, names: pa.Array) -> pa.Array:
    """Join each row's labels with the model's separator. A row without any gets null."""
    indices, counts = decisions.given()
    offsets = pa.array(np.append(0, counts.cumsum()), pa.int32())
    labels = pa.ListArray.from_arrays(offsets, names.take(indices), mask=pa.array(counts == 0))
    return pc.binary_join(labels, decisions.rule.multi_label or "")


def _rounded(scores: np.ndarray) -> pa.Array:
    return pa.array(scores.round(SCORE_DIGITS))
