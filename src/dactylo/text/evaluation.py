"""Scores a model on a labelled table."""

from itertools import tee
from pathlib import Path

from dactylo.progress import tracked
from dactylo.text.classifier import Classifier
from dactylo.text.columns import TableOptions, open_texts
from dactylo.text.examples import known_examples
from dactylo.text.results import TextEvaluation
from dactylo.text.score import summarise


def evaluate_texts(model: Classifier, path: Path, options: TableOptions) -> TextEvaluation:
    """The figures of a model's labels against a table's own, in memory that does not grow."""
    manifest = model.manifest
    source = open_texts(path, options, manifest.columns, labelled=True)
    examples, again = tee(known_examples(source, manifest, options))
    results = model.classify_each(example.text for example in again)
    pairs = ((true.labels, given.labels) for true, given in zip(examples, results, strict=True))
    return summarise(tracked(pairs, source.table.size, "Evaluating"), manifest.positive)
