"""Scoring a model on a data set."""

from pathlib import Path

from dactylo.api.load import load
from dactylo.errors import counted, notes
from dactylo.progress import progress
from dactylo.spelling.read.dataset import read_dataset
from dactylo.spelling.results import Evaluation
from dactylo.spelling.score import compare, summarise
from dactylo.spelling.transcriber import Transcriber
from dactylo.spelling.vocabulary import Words


def evaluate(
    model: str | Path | Transcriber, data: str | Path, *, words: Words | None = None
) -> Evaluation:
    """Read every clip of a data set folder, and score the texts against its phrases."""
    reader = model if isinstance(model, Transcriber) else load(model)
    entries = read_dataset(Path(data)).entries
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
