"""The public `Classifier`, which labels texts with a trained model and needs no torch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import starmap, tee
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.progress import with_progress
from dactylo.tables.cells import MAX_CHARACTERS, Record, as_text
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.tables.table import temporary_table
from dactylo.tables.write import check_output, write_with_columns
from dactylo.text.data.columns import TextTable, open_texts
from dactylo.text.explain import explain_by_occlusion, format_explanation
from dactylo.text.inference import Scorer
from dactylo.text.results import Classification

_BLANK = Classification(None, (), None, {})
_ADDED_COLUMNS = {"prediction": pa.string(), "confidence": pa.float64()}


class Classifier:
    """A trained text model. Get one from `dactylo.load`.

    In every method, `threshold` replaces the stored thresholds. A multi-class task stores none,
    and with `threshold` a text whose best score is below it gets no label. `explain` adds each
    word's effect, at the cost of one more pass over the text for each word.
    """

    def __init__(self, folder: ModelFolder) -> None:
        self.folder, self.scorer = folder, Scorer.load(folder)
        self.manifest = self.scorer.manifest

    @property
    def labels(self) -> tuple[str, ...]:
        return self.manifest.labels

    def classify(
        self,
        texts: str | Iterable[str | None],
        *,
        threshold: float | None = None,
        explain: bool = False,
    ) -> list[Classification]:
        """Return one result for each text, in order. None and NaN count as blank texts."""
        texts = [texts] if isinstance(texts, str) else texts
        return list(self.classify_each(texts, threshold=threshold, explain=explain))

    def classify_each(
        self, texts: Iterable[str | None], *, threshold: float | None = None, explain: bool = False
    ) -> Iterator[Classification]:
        """Yield one result for each text, in memory that does not grow with their number."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise DactyloError(f"{arg('threshold')} is {threshold}. It must be from 0 to 1.")
        pairs = self._stream(map(_checked_text, texts), threshold)
        return (
            self._with_explanation(text, result) if explain else result for text, result in pairs
        )

    def classify_file(
        self,
        path: str | Path,
        *,
        threshold: float | None = None,
        explain: bool = False,
        **table: Unpack[TableArguments],
    ) -> Iterator[Classification]:
        """Yield one result for each row of a table, or for each line of a text file."""
        source = self._open(Path(path), TableOptions(**table))
        return (result for _, result in self._classify_rows(source, threshold, explain))

    def write_labelled(
        self,
        source: str | Path | Iterable[str],
        output: str | Path,
        *,
        threshold: float | None = None,
        explain: bool = False,
        watch: Callable[[Classification], object] | None = None,
        **table: Unpack[TableArguments],
    ) -> int:
        """Write a file's rows, or some texts, with `prediction` and `confidence` columns added.

        The suffix of `output` sets the format, and `watch` is called with each result. Returns the
        number of rows.
        """
        with ExitStack() as stack:
            if isinstance(source, str | Path):
                texts = self._open(Path(source), TableOptions(**table))
            else:
                texts = TextTable(stack.enter_context(temporary_table(source)), 0)
            check_output(texts.table, Path(output))

            def add_prediction(row: Record, result: Classification) -> Record:
                if watch:
                    watch(result)
                confidence = result.confidence and round(result.confidence, 4)
                explanation = [format_explanation(result.explanation) or None] if explain else []
                return [*row, self.joined(result) or None, confidence, *explanation]

            rows = starmap(add_prediction, self._classify_rows(texts, threshold, explain))
            added = _ADDED_COLUMNS | ({"explanation": pa.string()} if explain else {})
            write_with_columns(texts.table, added, rows, Path(output))
        return texts.table.size

    def joined(self, result: Classification) -> str:
        """Join a result's labels into one cell, with the separator of the training table."""
        return (self.manifest.multi_label or "").join(result.labels)

    def as_dict(self, result: Classification, explain: bool = False) -> dict[str, Any]:
        """Return a result as the JSON object that the command line and the server output."""
        keys = ["labels" if self.manifest.multi_label else "label", "confidence", "scores"]
        explanation = {"explanation": list(map(asdict, result.explanation))} if explain else {}
        return {key: getattr(result, key) for key in keys} | explanation

    def _open(self, path: Path, options: TableOptions) -> TextTable:
        return open_texts(path, options, self.manifest.columns, labelled=False)

    def _classify_rows(
        self, source: TextTable, threshold: float | None, explain: bool
    ) -> Iterator[tuple[Record, Classification]]:
        rows, for_texts = tee(source.table.rows())
        texts = (row[source.text] for row in for_texts)
        results = self.classify_each(texts, threshold=threshold, explain=explain)
        blank = 0
        for row, result in with_progress(
            zip(rows, results, strict=True), source.table.size, "Classifying"
        ):
            blank += result is _BLANK
            yield row, result
        if blank:
            logger.warning(f"{source.table.path}: {pluralize(blank, 'blank text')} got no label.")

    def _stream(
        self, texts: Iterator[str], threshold: float | None
    ) -> Iterator[tuple[str, Classification]]:
        for chunk in self.scorer.chunks(texts):
            results: Iterator[Classification] = iter([])
            if non_blank := [text for text in chunk if text.strip()]:
                scores = self.scorer(non_blank)
                results = map(
                    self._to_classification, scores, self.manifest.choose(scores, threshold)
                )
            yield from ((text, next(results) if text.strip() else _BLANK) for text in chunk)

    def _with_explanation(self, text: str, result: Classification) -> Classification:
        if result is _BLANK:
            return result
        labels = result.labels or [max(result.scores, key=result.scores.__getitem__)]
        return replace(
            result, explanation=explain_by_occlusion(self.scorer, text, result.scores, labels)
        )

    def _to_classification(self, scores: np.ndarray, chosen: np.ndarray) -> Classification:
        indices = sorted(np.flatnonzero(chosen), key=lambda index: -scores[index])
        labels = tuple(self.labels[index] for index in indices)
        if self.manifest.multi_label:
            confidence = np.where(chosen, scores, 1 - scores).min()
        else:
            confidence = scores[indices[0]] if indices else scores.max()
        by_label = dict(zip(self.labels, scores.tolist(), strict=True))
        return Classification(labels[0] if labels else None, labels, float(confidence), by_label)


def _checked_text(cell: Any) -> str:
    text = as_text(cell)
    if len(text) > MAX_CHARACTERS:
        raise DactyloError(f"A text is over {MAX_CHARACTERS:,} characters. Split it.")
    return text
