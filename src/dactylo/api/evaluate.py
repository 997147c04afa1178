"""Scoring a model on a data set."""

from pathlib import Path
from typing import Literal, Unpack, overload

from dactylo.api.load import load
from dactylo.errors import DactyloError, counted, notes
from dactylo.progress import progress
from dactylo.spelling.read.dataset import read_dataset
from dactylo.spelling.results import Evaluation
from dactylo.spelling.score import compare, summarise
from dactylo.spelling.transcriber import Transcriber
from dactylo.spelling.vocabulary import Words
from dactylo.text.classifier import Classifier
from dactylo.text.columns import TableFlags, TableOptions
from dactylo.text.evaluation import evaluate_texts
from dactylo.text.results import TextEvaluation

Model = str | Path | Transcriber | Classifier


@overload
def evaluate(
    model: Transcriber | Literal["builtin"], data: str | Path, *, words: Words | None = ...
) -> Evaluation: ...
@overload
def evaluate(
    model: Classifier, data: str | Path, **table: Unpack[TableFlags]
) -> TextEvaluation: ...
@overload
def evaluate(
    model: Model, data: str | Path, *, words: Words | None = ..., **table: Unpack[TableFlags]
) -> Evaluation | TextEvaluation: ...
def evaluate(
    model: Model, data: str | Path, *, words: Words | None = None, **table: Unpack[TableFlags]
) -> Evaluation | TextEvaluation:
    """Score a text model on a labelled table, or a fingerspelling model on a data set folder."""
    loaded = load(model) if isinstance(model, str | Path) else model
    options = TableOptions(**table)
    if isinstance(loaded, Classifier):
        if words is not None:
            raise DactyloError("--words is for fingerspelling, and this is a text model.")
        return evaluate_texts(loaded, Path(data), options)
    if options != TableOptions():
        raise DactyloError("The table flags are for text, and this is a fingerspelling model.")
    return _evaluate_clips(loaded, Path(data), words)


def _evaluate_clips(reader: Transcriber, data: Path, words: Words | None) -> Evaluation:
    entries = read_dataset(data).entries
    if unreadable := [char for e in entries for char in e.phrase if char not in reader.alphabet]:
        notes.warning(
            f"The model's alphabet lacks {''.join(sorted(set(unreadable)))!r}, "
            f"so {counted(len(unreadable), 'character')} will be scored as wrong."
        )
    predictions = []
    with progress("Evaluating") as advance:
        for entry, read in zip(entries, reader.transcribe_entries(entries, words), strict=True):
            predictions.append(compare(entry.phrase, read.text, entry.signer, entry.id))
            advance(len(predictions) / len(entries), "")
    return summarise(predictions)
