"""The public `Classifier`, which labels texts with a trained model and needs no torch."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.files import keeping_backup, refuse_replacing_inputs
from dactylo.modeldir import ModelFolder
from dactylo.progress import progress
from dactylo.tables.blocks import Block
from dactylo.tables.cells import MAX_CHARACTERS, as_text
from dactylo.tables.folders import refuse_writing_among_texts
from dactylo.tables.memory import Rows, TableSource, cells_of, is_table, with_rows_listed
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.tables.table import temporary_table
from dactylo.tables.write import check_output, write_with_columns
from dactylo.text.data.columns import TextTable, open_texts
from dactylo.text.deciding import Decider, DecidingOptions
from dactylo.text.decisions import Decisions
from dactylo.text.explain import explain_by_occlusion
from dactylo.text.headers import has_columns
from dactylo.text.inference import Scorer
from dactylo.text.lookahead import map_ahead
from dactylo.text.output import RESULT_TYPES, OutputColumns
from dactylo.text.results import Classification

_EXPLAINED_CHUNK_SIZE = 256
"""Explaining is slow, so its progress is shown in smaller steps."""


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
        return self._classify_table(self._open(path, TableOptions(**table)), request)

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

        `output` may not be `source` or one of the model's files. An earlier output is replaced,
        and any other file is kept as `NAME.bak`.
        """
        output = Path(output)
        refuse_replacing_inputs(output, [source, *self.folder.files()])
        refuse_writing_among_texts(output.parent, [source])
        top = top or int(target_precision is not None or reject_unfamiliar)
        request = self._request(threshold, target_precision, reject_unfamiliar, top, explain)
        added = OutputColumns(min(top, len(self.labels)), reject_unfamiliar, explain)
        source = with_rows_listed(source)
        with ExitStack() as stack:
            if isinstance(source, str | PathLike) or is_table(source):
                texts = self._open(source, TableOptions(**table))
            else:
                texts = TextTable(stack.enter_context(temporary_table(cells_of(source))), (0,))
            check_output(texts.table, output)
            if not has_columns(output, RESULT_TYPES):
                stack.enter_context(keeping_backup(output))

            def extend(block: Block, decisions: Decisions) -> Block:
                results = list(self._results(decisions, request)) if watch or explain else []
                if watch:
                    for result in results:
                        watch(result)
                return [*block, *added.block(decisions, results)]

            decided = stack.enter_context(closing(self._decide_blocks(texts, request)))
            blocks = (extend(*each) for each in decided)
            write_with_columns(texts.table, added.types(), blocks, output)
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
            return self._classify_table(self._open(texts, options), request)
        # An iterator is not read ahead, as its next text may be long in coming.
        is_long = isinstance(texts, Sized) and len(texts) > self.scorer.chunk_size
        return self._classify_texts(cells_of(texts), request, ahead=is_long)

    def _classify_texts(
        self, texts: Iterable[Any], request: _Request, ahead: bool
    ) -> Iterator[Classification]:
        decide = partial(Decisions.make, self.scorer, request.decider)
        chunks = self.scorer.chunks(map(_checked_text, texts))
        decided = map_ahead(decide, chunks) if ahead else ((each, decide(each)) for each in chunks)
        with closing(decided):
            for _, decisions in decided:
                yield from self._results(decisions, request)

    def _classify_table(self, source: TextTable, request: _Request) -> Iterator[Classification]:
        with closing(self._decide_blocks(source, request)) as decided:
            for _, decisions in decided:
                yield from self._results(decisions, request)

    def _decide_blocks(
        self, source: TextTable, request: _Request
    ) -> Generator[tuple[Block, Decisions], None, None]:
        """Yield a table's blocks with their decisions, and say at the end what got no label."""

        def decide(block: Block) -> Decisions:
            texts = list(map(_checked_text, source.texts_of(block)))
            return Decisions.make(self.scorer, request.decider, texts)

        name, size, rows = source.table.source, source.table.size, self.scorer.chunk_size
        blocks = source.table.blocks(min(rows, _EXPLAINED_CHUNK_SIZE) if request.explain else rows)
        done = blank = labelled = 0
        with progress("Classifying") as update, closing(map_ahead(decide, blocks)) as decided:
            for block, decisions in decided:
                yield block, decisions
                done += len(decisions.texts)
                blank += len(decisions.texts) - len(decisions.scores)
                labelled += int(decisions.chosen.any(axis=1).sum())
                update(done / size, f"{done:,} of {size:,}")
        if blank:
            logger.warning(f"{name}: {pluralize(blank, 'blank text')} got no label.")
        if request.decider.options.given and labelled + blank < size:
            hint = "" if request.top else f" {arg('top', 1)} adds the best guess for the others."
            logger.info(f"{name}: {labelled:,} of {pluralize(size, 'row')} got a label.{hint}")

    def _results(self, decisions: Decisions, request: _Request) -> Iterator[Classification]:
        results = decisions.results(request.top)
        return map(self._with_explanation, decisions.texts, results) if request.explain else results

    def _with_explanation(self, text: str, result: Classification) -> Classification:
        if not result.scores:  # the text is blank
            return result
        labels = result.labels or [max(result.scores, key=result.scores.__getitem__)]
        return replace(
            result, explanation=explain_by_occlusion(self.scorer, text, result.scores, labels)
        )


def _checked_text(cell: Any) -> str:
    text = as_text(cell)
    if len(text) > MAX_CHARACTERS:
        raise DactyloError(f"A text is over {MAX_CHARACTERS:,} characters. Split it.")
    return text
