"""The public `Classifier`, which labels texts with a trained model and needs no torch."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import starmap, tee
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.progress import with_progress
from dactylo.tables.cells import MAX_CHARACTERS, Record, as_text
from dactylo.tables.memory import Rows, TableSource, cells_of, is_table, with_rows_listed
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.tables.table import temporary_table
from dactylo.tables.write import check_output, write_with_columns
from dactylo.text.data.columns import TextTable, open_texts
from dactylo.text.deciding import Decider, DecidingOptions
from dactylo.text.explain import explain_by_occlusion
from dactylo.text.inference import Scorer
from dactylo.text.output import OutputColumns
from dactylo.text.results import Classification, ScoredLabel

_BLANK = Classification(None, (), None, {})


@dataclass(frozen=True)
class _Request:
    """How to label texts, and what to add to each result."""

    decider: Decider
    top: int
    explain: bool


class Classifier:
    """A trained text model. Get one from `dactylo.load`. It can be pickled, without its folder.

    Every method that labels texts takes these options:

    - `threshold` replaces the stored thresholds. A multi-class task stores none, and with
      `threshold` a text whose best score is below it gets no label.
    - `target_precision` gives only the labels that were at least that precise in validation.
    - `reject_unfamiliar` gives no label to a text that is unlike the training texts.
    - `top` adds that many of the likeliest labels, even to a text that was turned down.
    - `explain` adds each word's effect, at the cost of one more pass over the text for each word.
    """

    def __init__(self, folder: ModelFolder) -> None:
        self.folder, self.scorer = folder, Scorer.load(folder)
        self.manifest = self.scorer.manifest
        self._last_notes: list[str] = []

    @property
    def labels(self) -> tuple[str, ...]:
        return self.manifest.labels

    def classify(
        self,
        texts: str | Rows,
        *,
        threshold: float | None = None,
        target_precision: float | None = None,
        reject_unfamiliar: bool = False,
        top: int = 0,
        explain: bool = False,
        **table: Unpack[TableArguments],
    ) -> list[Classification]:
        """Return one result for each text, or for each row of a frame or of a list of dicts.

        None and NaN count as blank texts.
        """
        request = self._request(threshold, target_precision, reject_unfamiliar, top, explain)
        return list(self._classify(texts, TableOptions(**table), request))

    def classify_each(
        self,
        texts: Rows,
        *,
        threshold: float | None = None,
        target_precision: float | None = None,
        reject_unfamiliar: bool = False,
        top: int = 0,
        explain: bool = False,
        **table: Unpack[TableArguments],
    ) -> Iterator[Classification]:
        """Yield one result for each text. An iterator of texts is read a chunk at a time."""
        request = self._request(threshold, target_precision, reject_unfamiliar, top, explain)
        return self._classify(texts, TableOptions(**table), request)

    def classify_file(
        self,
        path: TableSource,
        *,
        threshold: float | None = None,
        target_precision: float | None = None,
        reject_unfamiliar: bool = False,
        top: int = 0,
        explain: bool = False,
        **table: Unpack[TableArguments],
    ) -> Iterator[Classification]:
        """Yield one result for each row of a table, or for each line of a text file."""
        request = self._request(threshold, target_precision, reject_unfamiliar, top, explain)
        source = self._open(path, TableOptions(**table))
        return (result for _, result in self._classify_rows(source, request))

    def write_labelled(
        self,
        source: TableSource,
        output: str | Path,
        *,
        threshold: float | None = None,
        target_precision: float | None = None,
        reject_unfamiliar: bool = False,
        top: int = 0,
        explain: bool = False,
        watch: Callable[[Classification], object] | None = None,
        **table: Unpack[TableArguments],
    ) -> int:
        """Write a table's rows, or some texts, with `prediction` and `confidence` columns added.

        The suffix of `output` sets the format, and `watch` is called with each result. Returns the
        number of rows. With `target_precision` or `reject_unfamiliar`, `top` is at least 1.
        """
        top = top or int(target_precision is not None or reject_unfamiliar)
        request = self._request(threshold, target_precision, reject_unfamiliar, top, explain)
        added = OutputColumns(min(top, len(self.labels)), reject_unfamiliar, explain)
        source = with_rows_listed(source)
        with ExitStack() as stack:
            if isinstance(source, str | PathLike) or is_table(source):
                texts = self._open(source, TableOptions(**table))
            else:
                texts = TextTable(stack.enter_context(temporary_table(cells_of(source))), (0,))
            check_output(texts.table, Path(output))

            def add_prediction(row: Record, result: Classification) -> Record:
                if watch:
                    watch(result)
                return [*row, *added.cells(result, self.joined(result))]

            rows = starmap(add_prediction, self._classify_rows(texts, request))
            write_with_columns(texts.table, added.types(), rows, Path(output))
        return texts.table.size

    def joined(self, result: Classification) -> str:
        """Join a result's labels into one cell, with the separator of the training table."""
        return (self.manifest.multi_label or "").join(result.labels)

    def as_dict(
        self, result: Classification, explain: bool = False, top: int = 0
    ) -> dict[str, Any]:
        """Return a result as the JSON object that the command line and the server output.

        `explain` and `top` add their keys even for a blank text.
        """
        keys = ["labels" if self.manifest.multi_label else "label", "confidence", "scores"]
        keys += ["familiarity"] if result.familiarity is not None else []
        values = {key: getattr(result, key) for key in keys}
        if top or result.top:
            values["top"] = list(map(asdict, result.top))
        if explain:
            values["explanation"] = list(map(asdict, result.explanation))
        return values

    def _request(
        self,
        threshold: float | None,
        target_precision: float | None,
        reject_unfamiliar: bool,
        top: int,
        explain: bool,
    ) -> _Request:
        if top < 0:
            raise DactyloError(f"{arg('top')} is {top}. It must be 0 or more.")
        options = DecidingOptions(threshold, target_precision, reject_unfamiliar)
        decider = self.scorer.decider(options)
        if decider.notes and decider.notes != self._last_notes:  # once, and not for each batch
            self._last_notes = decider.notes
            for note in decider.notes:
                logger.warning(note)
        return _Request(decider, top, explain)

    def _open(self, source: TableSource, options: TableOptions) -> TextTable:
        return open_texts(source, options, self.manifest.columns, labelled=False)

    def _classify(
        self, texts: str | Rows, options: TableOptions, request: _Request
    ) -> Iterator[Classification]:
        if isinstance(texts, PathLike):
            raise DactyloError(f"{texts} is a path. To label its rows, call classify_file.")
        texts = with_rows_listed(texts)
        columns = options.text_columns or self.manifest.columns.texts
        is_one_row = isinstance(texts, Mapping) and any(name in texts for name in columns)
        if isinstance(texts, str) or (is_one_row and not is_table(texts)):
            texts = [texts]
        if is_table(texts):
            return (each for _, each in self._classify_rows(self._open(texts, options), request))
        return self._classify_texts(cells_of(texts), request)

    def _classify_rows(
        self, source: TextTable, request: _Request
    ) -> Iterator[tuple[Record, Classification]]:
        rows, for_texts = tee(source.table.rows())
        results = self._classify_texts(map(source.text_of, for_texts), request)
        name, size = source.table.source, source.table.size
        blank = labelled = 0
        for row, result in with_progress(zip(rows, results, strict=True), size, "Classifying"):
            blank += result is _BLANK
            labelled += bool(result.labels)
            yield row, result
        if blank:
            logger.warning(f"{name}: {pluralize(blank, 'blank text')} got no label.")
        if request.decider.options.given and labelled + blank < size:
            hint = "" if request.top else f" {arg('top', 1)} adds the best guess for the others."
            logger.info(f"{name}: {labelled:,} of {pluralize(size, 'row')} got a label.{hint}")

    def _classify_texts(self, texts: Iterable[Any], request: _Request) -> Iterator[Classification]:
        for chunk in self.scorer.chunks(map(_checked_text, texts)):
            results = self._classify_chunk([text for text in chunk if text.strip()], request)
            yield from (next(results) if text.strip() else _BLANK for text in chunk)

    def _classify_chunk(self, texts: list[str], request: _Request) -> Iterator[Classification]:
        scored = self.scorer.score(texts)
        chosen = request.decider(scored)
        for index, text in enumerate(texts):
            familiarity = None if scored.familiarity is None else float(scored.familiarity[index])
            result = self._to_result(scored.scores[index], chosen[index], familiarity, request.top)
            yield self._with_explanation(text, result) if request.explain else result

    def _with_explanation(self, text: str, result: Classification) -> Classification:
        labels = result.labels or [max(result.scores, key=result.scores.__getitem__)]
        return replace(
            result, explanation=explain_by_occlusion(self.scorer, text, result.scores, labels)
        )

    def _to_result(
        self, scores: np.ndarray, chosen: np.ndarray, familiarity: float | None, top: int
    ) -> Classification:
        indices = sorted(np.flatnonzero(chosen), key=lambda index: -scores[index])
        labels = tuple(self.labels[index] for index in indices)
        likeliest = np.argsort(-scores, kind="stable")[:top] if top else ()
        return Classification(
            labels[0] if labels else None,
            labels,
            self.manifest.confidence(scores, chosen),
            dict(zip(self.labels, scores.tolist(), strict=True)),
            familiarity=familiarity,
            top=tuple(ScoredLabel(self.labels[index], float(scores[index])) for index in likeliest),
        )


def _checked_text(cell: Any) -> str:
    text = as_text(cell)
    if len(text) > MAX_CHARACTERS:
        raise DactyloError(f"A text is over {MAX_CHARACTERS:,} characters. Split it.")
    return text
