"""The public `Classifier`, which labels texts with a trained model and needs no torch."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dactylo.errors import DactyloError, arg, logger, pluralize, without_logs
from dactylo.files import keeping_backup, named_paths, refuse_replacing_inputs
from dactylo.modeldir import ModelFolder
from dactylo.options import Option, given_options, takes_options
from dactylo.progress import progress
from dactylo.tables.cells import MAX_CHARACTERS, Block, are_texts, as_text
from dactylo.tables.memory import Rows, TableSource, as_arrow, cells_of, is_table, with_rows_listed
from dactylo.tables.open import temporary_table
from dactylo.tables.options import TableOptions, check_table_options, named_columns
from dactylo.tables.records import refuse_writing_among_texts
from dactylo.tables.write import check_output, names_with_added, write_with_columns
from dactylo.text.classification import Classification
from dactylo.text.data.columns import TextTable, has_columns, open_texts
from dactylo.text.decide import Decider, DecidingOptions, Decisions
from dactylo.text.explain import explain_by_occlusion, format_explanation
from dactylo.text.inference import Scorer, map_ahead

_EXPLAINED_CHUNK_SIZE = 256
"""Explaining is slow, so its progress is shown in smaller steps."""


class ClassifyOptions(DecidingOptions, TableOptions, total=False):
    """What every method of a `Classifier` that labels texts takes."""

    top: Annotated[int, Option("Add this many of the likeliest labels.", 0)]
    explain: Annotated[bool, Option("Add each word's effect, which takes a pass for each.", False)]


class _Request(NamedTuple):
    decider: Decider
    options: ClassifyOptions


class Classifier:
    """A trained text model. Get one from `dactylo.load`. It can be pickled, without its folder."""

    def __init__(self, folder: ModelFolder, device: str = "cpu") -> None:
        self.folder, self.scorer = folder, Scorer.load(folder, device)
        self.manifest = self.scorer.manifest
        self._last_notes: list[str] = []

    @property
    def labels(self) -> tuple[str, ...]:
        return self.manifest.labels

    @takes_options
    def classify(
        self, texts: str | Rows, **options: Unpack[ClassifyOptions]
    ) -> list[Classification]:
        """Return one result for each text, or for each row of a frame or of a list of dicts.

        None and NaN count as blank texts.
        """
        return list(self._classify(texts, self._request(options)))

    @takes_options
    def classify_each(
        self, texts: Rows, **options: Unpack[ClassifyOptions]
    ) -> Iterator[Classification]:
        """Yield one result for each text. An iterator of texts is read a chunk at a time."""
        return self._classify(texts, self._request(options))

    @takes_options
    def classify_file(
        self, path: TableSource, **options: Unpack[ClassifyOptions]
    ) -> Iterator[Classification]:
        """Yield one result for each row of a table, or for each line of a text file."""
        return self._classify_table(self._open(path, options), self._request(options))

    @takes_options
    def write_labelled(
        self,
        source: TableSource,
        output: str | Path,
        *,
        output_columns: str | Sequence[str] | None = None,
        watch: Callable[[Classification], object] | None = None,
        **options: Unpack[ClassifyOptions],
    ) -> int:
        """Write a table's rows, or some texts, with `prediction` and `confidence` columns added.

        The suffix of `output` sets the format, and `watch` is called with each result. Returns the
        number of rows. With any option that can turn a text down, `top` is at least 1.
        `output_columns` are the only ones to write, as a list or as in "qid,prediction".

        `output` may not be `source` or one of the model's files. An earlier output is replaced,
        and any other file is kept as `NAME.bak`.
        """
        given, source, output = source, with_rows_listed(source), Path(output)
        refuse_replacing_inputs(output, [given, source, *self.folder.files()])
        refuse_writing_among_texts(output.parent, [source])
        request, added = self._request_columns(options)
        only = output_columns.split(",") if isinstance(output_columns, str) else output_columns
        with ExitStack() as stack:
            if named_paths(source) or is_table(source):
                texts = self._open(source, options)
            else:
                texts = TextTable(stack.enter_context(temporary_table(cells_of(source))), (0,))
            check_output(texts.table, output)
            if not has_columns(output, only if only and "prediction" in only else RESULT_TYPES):
                stack.enter_context(keeping_backup(output))

            def extend(block: Block, decisions: Decisions) -> Block:
                results = (
                    list(self._results(decisions, request)) if watch or added.explanation else []
                )
                if watch:
                    for result in results:
                        watch(result)
                return [*block, *added.block(decisions, results)]

            decided = stack.enter_context(closing(self._decide_blocks(texts, request)))
            blocks = (extend(*each) for each in decided)
            write_with_columns(texts.table, added.types(), blocks, output, only or ())
        return texts.table.size

    @takes_options
    def __call__(self, batch: Any, **options: Unpack[ClassifyOptions]) -> Any:
        """Return an Arrow table or batch with the columns of `write_labelled` added.

        An iterator of them gives an iterator. So the model is a function for Ray Data's
        `map_batches` and Spark's `mapInArrow`. See `docs/pipelines.md`.
        """
        if isinstance(batch, Iterator):
            return (self(each, **options) for each in batch)
        table = as_arrow(batch)
        request, added = self._request_columns(options)
        with without_logs():  # they would come again for every batch
            # Only the names choose the column, as cells might choose another in the next batch.
            source = self._open(table.slice(0, 0), options)
            names = names_with_added(source.table, types := added.types())
        texts, blocks = source.texts_of(table.columns), []
        for chunk in self.scorer.chunks(texts):
            decisions = self._decide(request, chunk)
            explained = list(self._results(decisions, request)) if added.explanation else []
            blocks.append(added.block(decisions, explained))
        for index, kind in enumerate(types.values()):
            column = pa.chunked_array([block[index] for block in blocks], kind).combine_chunks()
            table = table.append_column(names[table.num_columns], column)
        return table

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

    def _request(self, options: ClassifyOptions) -> _Request:
        """Check the options, before any text is read."""
        if options["top"] < 0:
            raise DactyloError(f"{arg('top')} is {options['top']}. It must be 0 or more.")
        check_table_options(options)
        decider = self.scorer.decider(options)
        if decider.notes and decider.notes != self._last_notes:  # once, and not for each batch
            self._last_notes = decider.notes
            for note in decider.notes:
                logger.warning(note)
        return _Request(decider, options)

    def _request_columns(self, options: ClassifyOptions) -> tuple[_Request, "OutputColumns"]:
        """Check the options for labelling a table, and return the columns that they add."""
        options["top"] = options["top"] or int(bool(given_options(DecidingOptions, options)))
        top = min(options["top"], len(self.labels))
        added = OutputColumns(top, options["reject_unfamiliar"], options["explain"])
        return self._request(options), added

    def _open(self, source: TableSource, options: TableOptions) -> TextTable:
        return open_texts(source, options, self.manifest.columns, labelled=False)

    def _classify(self, texts: str | Rows, request: _Request) -> Iterator[Classification]:
        if isinstance(first := texts[0] if isinstance(texts, list) and texts else texts, PathLike):
            raise DactyloError(f"{first} is a path. To label its rows, call classify_file.")
        texts, options = with_rows_listed(texts), request.options
        columns = named_columns(options, "text") or self.manifest.columns.texts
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
        decide = partial(self._decide, request)
        chunks = self.scorer.chunks(texts if are_texts(texts) else map(as_text, texts))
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
            return self._decide(request, source.texts_of(block))

        name, size, rows = source.table.source, source.table.size, self.scorer.chunk_size
        blocks = source.table.blocks(
            min(rows, _EXPLAINED_CHUNK_SIZE) if request.options["explain"] else rows
        )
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
        if request.decider.options and labelled + blank < size:
            hint = (
                ""
                if request.options["top"]
                else f" {arg('top', 1)} adds the best guess for the others."
            )
            logger.info(f"{name}: {labelled:,} of {pluralize(size, 'row')} got a label.{hint}")

    def _decide(self, request: _Request, texts: Sequence[str]) -> Decisions:
        if max(map(len, texts)) > MAX_CHARACTERS:
            raise DactyloError(f"A text is over {MAX_CHARACTERS:,} characters. Split it.")
        return request.decider.decide(self.scorer.score, texts)

    def _results(self, decisions: Decisions, request: _Request) -> Iterable[Classification]:
        results = decisions.results(request.options["top"])
        return (
            map(self._with_explanation, decisions.texts, results)
            if request.options["explain"]
            else results
        )

    def _with_explanation(self, text: str, result: Classification) -> Classification:
        if not result.scores:  # the text is blank
            return result
        labels = result.labels or [max(result.scores, key=result.scores.__getitem__)]
        return replace(
            result, explanation=explain_by_occlusion(self.scorer, text, result.scores, labels)
        )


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
