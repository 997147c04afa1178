"""Labels texts with a trained model, without torch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import starmap, tee
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from dactylo.errors import DactyloError, counted, notes, require_file
from dactylo.modeldir import ModelFolder
from dactylo.progress import tracked
from dactylo.tables.cells import MAX_CHARACTERS, Record, as_text
from dactylo.tables.table import spooled
from dactylo.tables.write import check_output, write_extended
from dactylo.text.columns import TableFlags, TableOptions, TextTable, open_texts
from dactylo.text.manifest import TextManifest
from dactylo.text.network import Network
from dactylo.text.results import Classification
from dactylo.text.windows import Windower, chunks

_BLANK = Classification(None, (), None, {})
_ADDED = {"prediction": pa.string(), "confidence": pa.float64()}
_SCORES_AT_ONCE = 500_000


def load_windower(folder: ModelFolder, manifest: TextManifest) -> Windower:
    require_file(folder.tokenizer)
    try:
        return Windower(Tokenizer.from_buffer(folder.tokenizer.read_bytes()), manifest.window)
    except ValueError as error:
        raise DactyloError(f"{folder.tokenizer} is damaged. Copy or train it again.") from error


class Classifier:
    """A text model. Get one from `dactylo.load`.

    Every method's `threshold` replaces the stored ones. In a multi-class task, which has none, a
    text whose best score is below it gets no label.
    """

    def __init__(self, folder: ModelFolder) -> None:
        self.manifest = folder.read(TextManifest)
        self._windower = load_windower(folder, self.manifest)
        require_file(folder.graph)
        try:
            self._network = Network(folder.graph.read_bytes())
            classes = self._network(self._windower(["a"])).shape[1]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        if classes != len(self.labels):
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")

    @property
    def labels(self) -> tuple[str, ...]:
        return self.manifest.labels

    def classify(
        self, texts: str | Iterable[str | None], *, threshold: float | None = None
    ) -> list[Classification]:
        """One result for each text, in their order. None and NaN are blank texts."""
        return list(
            self.classify_each([texts] if isinstance(texts, str) else texts, threshold=threshold)
        )

    def classify_each(
        self, texts: Iterable[str | None], *, threshold: float | None = None
    ) -> Iterator[Classification]:
        """The same as a stream, in memory that does not grow with the number of texts."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise DactyloError(f"--threshold is {threshold}. It must be from 0 to 1.")
        return self._stream(map(_checked, texts), threshold)

    def classify_file(
        self, path: str | Path, *, threshold: float | None = None, **table: Unpack[TableFlags]
    ) -> Iterator[Classification]:
        """One result for each row of a table, or each line of a text file."""
        source = self._open(Path(path), TableOptions(**table))
        return (result for _, result in self._rows(source, threshold))

    def write_labelled(
        self,
        source: str | Path | Iterable[str],
        output: str | Path,
        *,
        threshold: float | None = None,
        watch: Callable[[Classification], object] | None = None,
        **table: Unpack[TableFlags],
    ) -> int:
        """Write a file's rows, or some texts, with `prediction` and `confidence` added.

        The format follows the suffix of `output`. `watch` sees each result. Gives the row count.
        """
        with ExitStack() as stack:
            if isinstance(source, str | Path):
                texts = self._open(Path(source), TableOptions(**table))
            else:
                texts = TextTable(stack.enter_context(spooled(source)), 0)
            check_output(texts.table, Path(output))

            def extended(row: Record, result: Classification) -> Record:
                if watch:
                    watch(result)
                confidence = result.confidence and round(result.confidence, 4)
                return [*row, self.joined(result) or None, confidence]

            rows = starmap(extended, self._rows(texts, threshold))
            write_extended(texts.table, _ADDED, rows, Path(output))
        return texts.table.size

    def joined(self, result: Classification) -> str:
        """A result's labels as the training table wrote them in one cell."""
        return (self.manifest.multi_label or "").join(result.labels)

    def _open(self, path: Path, options: TableOptions) -> TextTable:
        return open_texts(path, options, self.manifest.columns, labelled=False)

    def _rows(
        self, source: TextTable, threshold: float | None
    ) -> Iterator[tuple[Record, Classification]]:
        rows, again = tee(source.table.rows())
        results = self.classify_each((row[source.text] for row in again), threshold=threshold)
        blank = 0
        for row, result in tracked(
            zip(rows, results, strict=True), source.table.size, "Classifying"
        ):
            blank += result is _BLANK
            yield row, result
        if blank:
            notes.warning(f"{source.table.path}: {counted(blank, 'blank text')} got no label.")

    def _stream(self, texts: Iterator[str], threshold: float | None) -> Iterator[Classification]:
        for chunk in chunks(texts, max(1, _SCORES_AT_ONCE // len(self.labels))):
            distinct = [text for text in dict.fromkeys(chunk) if text.strip()]
            results = {}
            if distinct:
                scores = self.manifest.scores(self._network(self._windower(distinct)))
                chosen = self.manifest.choose(scores, threshold)
                results = dict(zip(distinct, zip(scores, chosen, strict=True), strict=True))
            yield from (self._result(*results[t]) if t in results else _BLANK for t in chunk)

    def _result(self, scores: np.ndarray, chosen: np.ndarray) -> Classification:
        places = sorted(np.flatnonzero(chosen), key=lambda place: -scores[place])
        labels = tuple(self.labels[place] for place in places)
        if self.manifest.multi_label:
            confidence = np.where(chosen, scores, 1 - scores).min()
        else:
            confidence = scores[places[0]] if places else scores.max()
        named = dict(zip(self.labels, scores.tolist(), strict=True))
        return Classification(labels[0] if labels else None, labels, float(confidence), named)


def _checked(cell: Any) -> str:
    text = as_text(cell)
    if len(text) > MAX_CHARACTERS:
        raise DactyloError(f"A text is over {MAX_CHARACTERS:,} characters. Split it.")
    return text
